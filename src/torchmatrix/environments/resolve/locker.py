"""Lock the packages of one stack: choose its Python and its date, and swap in its libraries."""

import dataclasses
import datetime
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchmatrix import axes
from torchmatrix.axes.environments import today
from torchmatrix.definition.matrix import TODAY
from torchmatrix.definition.requires import Requires
from torchmatrix.environments.resolve import versions, wheels
from torchmatrix.environments.resolve.builds import NO_BUILD, NO_NIGHTLY, Build, Builds
from torchmatrix.environments.resolve.pinned import GRACE, Pinned, PinnedSolver
from torchmatrix.environments.resolve.projects import Projects
from torchmatrix.environments.resolve.solver import (
    BAD_METADATA,
    NEEDS_SOURCE,
    Problem,
    Solver,
)
from torchmatrix.environments.resolve.swaps import NOT_SWAPPABLE, swaps
from torchmatrix.environments.sources import Sources
from torchmatrix.environments.sources.index import Release
from torchmatrix.model.lock import Lock, Locked
from torchmatrix.util import resources
from torchmatrix.util.errors import Incompatible, UsageError

# torch uses these without requiring them.
COMPANIONS = ("numpy", "setuptools")


@dataclass(frozen=True)
class Wanted:
    """The part of a cell that decides its packages. Values are as `catalog.expand` gives them.

    Without `fetch` the cell is not going to run, so its repositories and image are not fetched.

    A package list or a conda environment adds the rest: the releases that are `pinned`, the
    `constraints` and `requires_python` that it sets, and the versions that conda has `provided`.
    """

    values: Mapping[str, str]
    requires: Requires
    as_of: str | None
    python_near: int | None = None
    fetch: bool = True
    pinned: Pinned | None = None
    constraints: tuple[str, ...] = ()
    requires_python: str | None = None
    provided: Mapping[str, str] = field(default_factory=dict)

    @property
    def packages(self) -> dict[str, str]:
        """Return the version, or "none", of torch and of each package axis, by package name."""
        named = {"torch": self.values["torch"], **axes.members(self.values, "pkg")}
        return {name: version for name, version in named.items() if version != axes.AUTO}


class Locker:
    """This class locks the packages of stacks.

    It raises Incompatible, with the reason, for a stack that cannot be installed.
    """

    def __init__(self, sources: Sources, solver: Solver, projects: Projects) -> None:
        self._sources = sources
        self._solver = solver
        self._projects = projects
        self._builds = Builds(sources)

    def lock(self, wanted: Wanted, level: int) -> Lock:
        """Return a lock for manylinux_2_`level`, on the best Python that the packages allow."""
        torch, cuda = wanted.values["torch"], wanted.values.get("cuda", axes.DEFAULT)
        if torch == axes.AUTO and cuda != axes.DEFAULT:
            plain = {a: v for a, v in wanted.values.items() if not axes.comes_with_torch(a)}
            found = self.lock(dataclasses.replace(wanted, values=plain), level).package("torch")
            torch = Version(found.version).public if found else axes.NONE
            wanted = dataclasses.replace(wanted, values={**wanted.values, "torch": torch})
        if torch == axes.NONE and cuda != axes.DEFAULT:
            raise Incompatible(NO_BUILD, "without torch there is no CUDA build to choose")
        build = None if torch in (axes.NONE, axes.AUTO) else self._builds.choose(torch, cuda)
        pins = {
            name: build.release
            if build and name == "torch"
            else self._sources.index.releases(name)[Version(version)]
            for name, version in wanted.packages.items()
            if version != axes.NONE
        }
        refusals: dict[Version, Incompatible] = {}
        for python in self.pythons(wanted, pins):
            try:
                for name, release in pins.items():
                    wheels.check_glibc(name, release, python, level)
                return self._lock_on(wanted, pins, build, python, level)
            except Incompatible as refusal:
                if refusal.kind in (NOT_SWAPPABLE, NO_BUILD, NO_NIGHTLY, BAD_METADATA):
                    raise
                refusals[python] = refusal
        # pip would build what has no wheel, so the lack of one must not make a stack incompatible.
        if buildable := [python for python in refusals if refusals[python].kind == NEEDS_SOURCE]:
            return self._lock_on(wanted, pins, build, buildable[0], level, from_source=True)
        raise next(iter(refusals.values()))

    @functools.cached_property
    def _known_pythons(self) -> list[Version]:
        return versions.select(">=3", versions.python_versions(self._sources))

    def pythons(self, wanted: Wanted, pins: Mapping[str, Release]) -> list[Version]:
        """Return the Pythons that the pins have wheels for, in the order in which to try them."""
        known = self._known_pythons
        asked = wanted.values.get("python")
        pythons = [Version(asked)] if asked else known
        if not (pythons := [p for p in pythons if wheels.allows(wanted.requires_python, p)]):
            reason = f"{axes.package_list(wanted.values)} needs Python {wanted.requires_python}"
            raise Incompatible("no-wheel", reason)
        for name, release in pins.items():
            fitting = [python for python in pythons if wheels.fits(release, python)]
            if not fitting:
                try:
                    wheels.check_python(name, release, pythons[-1], known)
                except Incompatible as refusal:
                    others = "" if asked or pythons == known else ", which the other pins rule out"
                    raise Incompatible(refusal.kind, refusal.reason + others) from None
            pythons = fitting
        day = axes.date(wanted.values) or (wanted.pinned and wanted.pinned.time)
        pythons = [p for p in pythons if not day or versions.in_use_from(p) <= str(day)] or pythons
        if near := wanted.python_near:
            return sorted(pythons, key=lambda python: (abs(python.minor - near), python))
        preferred = Version(resources.data("layers")["python"]["preferred"]).minor
        # A torch release supports its newest Python only in part: 2.0 cannot compile on 3.11.
        newest = max(p for p in known if wheels.fits(pins["torch"], p)) if "torch" in pins else None
        return sorted(pythons, key=lambda p: (p == newest, abs(p.minor - preferred), -p.minor))

    def _lock_on(
        self,
        wanted: Wanted,
        pins: Mapping[str, Release],
        build: Build | None,
        python: Version,
        level: int,
        from_source: bool = False,
    ) -> Lock:
        projects = [(self._projects.get(p), p.extras) for p in wanted.requires.projects]
        extra = [Requirement(text) for text in wanted.requires.packages]
        listed = wanted.pinned.releases if wanted.pinned else {}
        for project, extras in projects:
            if not wheels.allows(project.requires_python, python):
                reason = f"{project.locked.name} needs Python {project.requires_python}"
                raise Incompatible("no-wheel", reason)
            if project.locked.name in pins:
                reason = f"{project.locked.name} is both an axis and a local project"
                raise Incompatible("conflict", reason)
            # What a list pins is installed as it is, whatever a project of it asks for.
            needs = project.requirements(extras, python)
            extra += [each for each in needs if canonicalize_name(each.name) not in listed]
        absent = [name for name, version in wanted.packages.items() if version == axes.NONE]
        absent += [project.locked.name for project, _ in projects]
        # The index has packages of these names, but they are not the ones that are meant.
        absent += {
            "apex",
            *(n for n, v in axes.members(wanted.values, "git").items() if v != axes.NONE),
        } - {*absent, *pins}
        core = [self._pin(name, release.version) for name, release in pins.items()]
        asks_for_torch = wanted.values["torch"] == axes.AUTO and "torch" in map(str, extra)
        if ("torch" in pins or asks_for_torch) and "torch" not in {*listed, *wanted.provided}:
            core += [name for name in COMPANIONS if name not in wanted.packages]
        requirements = tuple(sorted({*core, *map(str, extra)}))
        until, policy = self._policy(wanted, pins.get("torch"), requirements)
        names = [canonicalize_name(Requirement(text).name) for text in requirements]
        foreign, tied = self._builds.foreign(build, names, python, level) if build else ({}, [])
        problem = Problem(
            python=str(python),
            level=level,
            requirements=requirements,
            until=until,
            pinned=tuple(sorted({*pins, *tied})),
            excludes=tuple(sorted(absent)),
            foreign=tuple((p.name, p.version, metadata) for p, metadata in foreign.items())
            + tuple(
                (name, version, f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")
                for name, version in wanted.provided.items()
                if (requirements or listed) and name not in absent
            ),
            constraints=wanted.constraints,
            # A date that was asked for is not given up, nor other packages, for a wheel's sake.
            unfit_wheels="build" if from_source else "older" if wanted.as_of and until else "avoid",
        )

        def solved() -> list[Locked]:
            real = {package.name: package for package in foreign}
            solver = wanted.pinned and PinnedSolver(
                self._solver, self._sources.index, wanted.pinned
            )
            solution = solver.solve(problem) if solver else self._solve(problem)
            found = [
                p if p.file else real[p.name] for p in solution if p.name not in wanted.provided
            ]
            return [self._builds.matched(build, p, python, level) if build else p for p in found]

        packages, cuda = solved(), build.cuda if build else None
        known = self._solver.known_until(problem)
        if known < min(until or today(), today()):
            until, policy = None, f"{known}, when they were fetched"
        lock = Lock(str(python), level, tuple(packages), str(until or known), policy, cuda=cuda)
        changes = list(swaps(self._sources, wanted.values, lock))
        if overrides := {s.name: s.release.version for s in changes if not s.grafted}:
            problem = dataclasses.replace(
                problem,
                overrides=tuple(f"{name}=={version}" for name, version in overrides.items()),
                pinned=problem.pinned + tuple(overrides),
            )
            packages = solved()
        late = tuple(p.name for p in packages if until and self._is_late(p, problem, wanted))
        grafts = [swap for swap in changes if swap.grafted]
        packages += [self._builds.locked(s.name, s.release, "", python, level) for s in grafts]
        packages += [project.locked for project, _ in projects]
        lock = dataclasses.replace(
            lock, packages=tuple(packages), late=late, grafts=tuple(swap.axis for swap in grafts)
        )
        return self._builds.with_commits(lock)

    def _pin(self, name: str, version: Version) -> str:
        """Return a requirement that matches exactly this version.

        It uses === where torch==2.5.1 would also take a 2.5.1+cu121 in the same wheelhouse.
        """
        index = self._sources.index
        known = index.releases(name) if len(index.listings) > 1 and not version.local else ()
        beside = any(other.local and other.public == str(version) for other in known)
        return f"{name}{'===' if beside else '=='}{version}"

    def _solve(self, problem: Problem) -> list[Locked]:
        """Solve as of the problem's date, or else update only what the newer requirements force."""
        try:
            return self._solver.solve(problem)
        except Incompatible as refusal:
            later_may_do = refusal.kind == NEEDS_SOURCE and problem.unfit_wheels == "avoid"
            if not problem.until or not (refusal.kind == "conflict" or later_may_do):
                raise
        dates = {text: self._first_date(text) for text in problem.requirements + problem.overrides}
        late = {text: date for text, date in dates.items() if date and date > problem.until}
        on_time = tuple(text for text in problem.requirements if text not in late)
        preferences: tuple[str, ...] = ()
        for subset in (
            on_time,
            tuple(t for t in on_time if t.startswith("torch==") or t in COMPANIONS),
        ):
            try:
                dated = self._solver.solve(
                    dataclasses.replace(problem, requirements=subset, overrides=())
                )
            except Incompatible:
                continue
            preferences = tuple(f"{package.name}=={package.version}" for package in dated)
            break
        later = dataclasses.replace(problem, preferences=preferences)
        if late:
            try:
                return self._solver.solve(
                    dataclasses.replace(later, until=max(late.values()) + GRACE)
                )
            except Incompatible:
                pass
        return self._solver.solve(dataclasses.replace(later, until=None))

    def _first_date(self, text: str) -> datetime.date | None:
        requirement = Requirement(text)
        releases = self._sources.index.releases(canonicalize_name(requirement.name))
        dates = (releases[version].date for version in requirement.specifier.filter(releases))
        return min(filter(None, dates), default=None)

    def _is_late(self, package: Locked, problem: Problem, wanted: Wanted) -> bool:
        # The files of a wheelhouse have no dates, so uv takes them whatever the day.
        dated = not self._sources.settings.links and not wanted.pinned
        if dated and package.name not in problem.pinned and self._solved_on_time(problem):
            return False
        release = self._sources.index.releases(package.name).get(Version(package.version))
        return bool(release and release.date and problem.until and release.date > problem.until)

    def _solved_on_time(self, problem: Problem) -> bool:
        try:
            self._solver.solve(problem)
        except Incompatible:
            return False
        return True

    def _policy(
        self, wanted: Wanted, torch: Release | None, requirements: tuple[str, ...]
    ) -> tuple[datetime.date | None, str]:
        """Return the last day whose uploads count, or None for no limit, and the rule in words."""
        as_of, time = wanted.as_of, wanted.pinned and wanted.pinned.time
        if day := axes.date(wanted.values):
            has_packages = requirements or (wanted.pinned and wanted.pinned.releases)
            if has_packages and not (time or any(map(self._first_date, requirements))):
                raise UsageError(
                    "the index gives no upload times, so nothing can be resolved as of a date",
                    "name an index that does with --index, or give two freezes in place of dates",
                )
            return datetime.date.fromisoformat(day), f"{day}, as asked"
        if time and not as_of:
            newest = max([time, *filter(None, map(self._first_date, wanted.constraints))])
            return newest, f"the newest upload in {axes.package_list(wanted.values)}"
        if as_of == TODAY:
            return None, "today"
        if as_of and (time or not requirements or any(map(self._first_date, requirements))):
            return datetime.date.fromisoformat(as_of), f"{as_of}, as asked"
        if torch and torch.date:
            return torch.date + GRACE, "torch's release plus 7 days"
        return (
            None,
            f"today, since {'the index has no dates' if torch or as_of else 'there is no torch'}",
        )
