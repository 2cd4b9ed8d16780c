"""One look at the index: test what is new there, and bisect each cell that it turned red."""

import dataclasses
import datetime
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from torchmatrix import pipeline
from torchmatrix.bisect.between import bisect_between
from torchmatrix.errors import UsageError
from torchmatrix.progress import Progress
from torchmatrix.report.verdict import Verdict, verdict
from torchmatrix.resolve import versions
from torchmatrix.resolve.recipe import Job
from torchmatrix.results import Run, Status
from torchmatrix.spec import axes
from torchmatrix.spec.rules import version_matches
from torchmatrix.store import Store

_MOST_NEW = 10
# A release's wheels, and what it depends on, can reach the index days apart.
_SETTLING = datetime.timedelta(days=7)


@dataclass(frozen=True)
class _Line:
    """One watched package. `seen` has every release that is no news, tested or not."""

    defined: list[Version]
    tested: set[Version]
    seen: set[Version]
    new: list[Version]
    settled: set[Version]

    @property
    def values(self) -> list[Version]:
        """To be run now: the definition's, the new ones, and the tested one before each."""
        before = (max((v for v in self.tested if v < new), default=new) for new in self.new)
        return sorted({*self.defined, *self.new, *before})


def watch(request: pipeline.Request, store: Store, progress: Progress) -> Verdict:
    """The first look runs the definition as it stands. A release is news until it has run."""
    with pipeline.opened(request, progress) as plan:
        saved = {a: json.loads(data) for a, data in store.db.query("SELECT * FROM watched")}
        spelled = _watched(plan)
        if not spelled:
            raise UsageError("the definition names no release of torch or of a package to watch")
        lines = {axis: _line(plan, axis, spelled[axis], saved.get(axis)) for axis in spelled}
    news = ", ".join(f"{_package(axis)} {v}" for axis, line in lines.items() for v in line.new)
    if not news and saved.keys() >= lines.keys():
        return Verdict("no new release", "open", clean=True)
    progress.note(f"new: {news}" if news else "first look: running the definition")
    with pipeline.planned(_widened(request, lines), progress) as plan:
        run = pipeline.execute(plan, store, progress)
        found = []
        for good, bad in _turned_red(plan, run, lines):
            try:
                found.append(verdict(bisect_between(plan, good, bad, store, progress)).words)
            except UsageError as error:
                found.append(f"no bisect of {bad.workload.name}: {error.message}")
    _remember(store, run, lines)
    said = verdict(run)
    words = "; ".join([f"{news or 'first look'}: {said.words}", *dict.fromkeys(found)])
    return dataclasses.replace(said, words=words)


def _package(axis: str) -> str:
    return axis.removeprefix("pkg.")


def _watched(plan: pipeline.Plan) -> dict[str, tuple[str, ...]]:
    """torch and the pkg axes, where they stand for releases on the package index."""
    named = dict(plan.matrix.axes)
    existing = "image" in named or any(map(axes.is_path, named.get("python", ())))
    if (named or not plan.matrix.include) and not existing:
        named.setdefault("torch", (axes.LATEST,))

    def is_release(value: str) -> bool:
        return value not in (axes.NONE, axes.OWN) and not any(
            part in value for part in (axes.NIGHTLY, ".dev", "+")
        )

    packages = (axis for axis in named if axis == "torch" or axis.startswith("pkg."))
    normal = {axis: [axes.normal_value(axis, v) for v in named[axis]] for axis in packages}
    found = {axis: tuple(filter(is_release, values)) for axis, values in normal.items()}
    return {axis: values for axis, values in found.items() if values}


def _line(
    plan: pipeline.Plan, axis: str, spelled: tuple[str, ...], saved: Mapping[str, list[str]] | None
) -> _Line:
    releases = plan.sources.index.releases(_package(axis), fresh=True)
    usable = {
        version
        for version, release in releases.items()
        if not (version.is_prerelease or release.yanked or release.elsewhere)
    }
    defined = [Version(v) for text in spelled for v in versions.expand(plan.sources, axis, text)]
    seen = set(map(Version, saved["seen"])) if saved else usable
    tested = {*map(Version, saved["tested"] if saved else ()), *(seen & {*defined})} & usable
    # Ranges say which releases matter. Beside single versions, all later ones do.
    ranged = all(map(axes.is_specifier, spelled))
    new = [
        version
        for version in sorted(usable - seen)
        if version >= min([*tested, *defined])
        and (not ranged or any(version_matches(text, version) for text in spelled))
    ]
    today = datetime.datetime.now(datetime.UTC).date()
    settled = {v for v in new if (day := releases[v].date) is None or today - day > _SETTLING}
    return _Line(defined, tested, seen, new[:_MOST_NEW], settled)


def _widened(request: pipeline.Request, lines: Mapping[str, _Line]) -> pipeline.Request:
    changed = {axis: line for axis, line in lines.items() if line.new}
    kept = [text for text in request.flags.axes if axes.parse_assignment(text)[0] not in changed]
    added = [f"{axis}=={value}" for axis, line in changed.items() for value in line.values]
    flags = dataclasses.replace(request.flags, axes=[*kept, *added], cover="all" if added else None)
    return dataclasses.replace(request, flags=flags)


def _version(stack: Mapping[str, str], axis: str) -> Version | None:
    try:
        return Version(stack.get(axis, ""))
    except InvalidVersion:
        return None


def _turned_red(
    plan: pipeline.Plan, run: Run, lines: Mapping[str, _Line]
) -> Iterator[tuple[Job, Job]]:
    """Each failure on a new release, after the nearest job before it that ran, if that passed."""
    moving = [axis for axis, line in lines.items() if line.new]
    cells: dict[object, dict[tuple[Version, ...], tuple[Job, Status, bool]]] = {}
    for job, result in zip(plan.jobs, run.results, strict=True):
        place = tuple(filter(None, (_version(job.stack, axis) for axis in moving)))
        others = (job.wanted.values.get(a, job.stack.get(a)) for a in job.asked if a not in moving)
        if result.status.ran and len(place) == len(moving):
            cell = cells.setdefault((job.workload.name, *job.asked, *others), {})
            cell[place] = job, result.status, result.expected
    for cell in cells.values():
        for place, (job, status, expected) in cell.items():
            is_new = [value in lines[axis].new for axis, value in zip(moving, place, strict=True)]
            earlier = [
                other
                for other in cell
                if all(a < b if n else a == b for a, b, n in zip(other, place, is_new, strict=True))
            ]
            if status.failed and not expected and any(is_new) and earlier:
                good, before, _ = cell[max(earlier)]
                if before is Status.PASS:
                    yield good, job


def _remember(store: Store, run: Run, lines: Mapping[str, _Line]) -> None:
    """A release with an error is tried again, and so, for a week, is one that nothing ran on."""
    with store.db.transaction():
        for axis, line in lines.items():
            ran = {_version(r.stack, axis) for r in run.results if r.status.ran}
            broke = {_version(r.stack, axis) for r in run.results if r.status is Status.ERROR}
            done = {*line.new} & (ran | line.settled) - broke
            state = {"seen": line.seen | done, "tested": line.tested | (done & ran)}
            data = {name: list(map(str, sorted(values))) for name, values in state.items()}
            store.db.query("INSERT OR REPLACE INTO watched VALUES (?, ?)", axis, json.dumps(data))
