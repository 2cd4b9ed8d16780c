"""Turning a stack file into the axes of the nearest stack that installs, and noting differences."""

import dataclasses
import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path

from packaging.version import InvalidVersion, Version

from torchmatrix import axes
from torchmatrix.analysis.capture import honoured, stackfile
from torchmatrix.analysis.capture.facts import Captured
from torchmatrix.analysis.capture.honoured import Given
from torchmatrix.axes import spelling
from torchmatrix.axes.environments import today
from torchmatrix.axes.spelling import Assignment
from torchmatrix.axes.versions import nightly_date
from torchmatrix.definition.matrix import TODAY, Cell, Matrix
from torchmatrix.environments.lists import is_list_spelling
from torchmatrix.environments.resolve.planner import Planner
from torchmatrix.environments.resolve.recipe import Job, Recipe
from torchmatrix.environments.sources import Sources
from torchmatrix.environments.sources.glibc import host_glibc
from torchmatrix.model.lock import Lock
from torchmatrix.model.results import NotHonoured
from torchmatrix.util.errors import UsageError
from torchmatrix.util.files import user_path
from torchmatrix.util.progress import Progress

_NIGHTLIES_KEPT_DAYS = 60
_ROUNDS = 3
_SUFFIXES = (".toml", ".json", ".txt", ".yml", ".yaml", ".lock")


def is_file(text: str | Assignment) -> bool:
    """Return whether a flag's value names a file, and is not AXIS=VALUE, a version or a date."""
    if isinstance(text, Assignment):
        return False
    if re.match(r"[\w.-]+ ?(=|[<>!~]=?)", text) and not os.path.isfile(text):  # noqa: PTH113
        return False
    if re.fullmatch(r"v?\d[\w.+-]*|latest|today|nightly[\d-]*", text) and not os.path.isfile(text):  # noqa: PTH113
        return text.endswith(_SUFFIXES)
    return is_list_spelling(text) or "/" in text or text.endswith(_SUFFIXES)


@dataclasses.dataclass(frozen=True)
class StackFiles:
    """Turns stack files into axis values for the workloads of one matrix.

    `given` has the files that were read so far, by the flag that named them. `set_aside` is what
    a file takes the place of.
    """

    sources: Sources
    planner: Planner
    matrix: Matrix
    progress: Progress
    given: dict[str, list[Given]] = dataclasses.field(default_factory=dict)
    set_aside: Sequence[NotHonoured] = ()

    def spelled_out(
        self, texts: Sequence[str | Assignment], flag: str = "-a"
    ) -> list[str | Assignment]:
        """Return a flag's arguments with any stack file replaced by AXIS=VALUE arguments.

        The file supplies only the axes that the other arguments do not name.
        """
        files, flags = [str(t) for t in texts if is_file(t)], [t for t in texts if not is_file(t)]
        if len(files) > 1:
            raise UsageError(f"{files[0]} and {files[1]} are two stacks", "give one for each side")
        if files and self.planner.stacks.lists.is_only_a_list(files[0]):
            self.given[flag] = []
            return [Assignment(axes.PACKAGES, files), *flags]
        named = dict(
            spelling.parse_assignment(
                t if not isinstance(t, str) or "=" in t or "<" in t or ">" in t else f"torch={t}"
            )
            for t in flags
            if files
        )
        overridden = {axis: values[0] for axis, values in named.items()}
        self.given[flag] = [self._read(Path(file), overridden) for file in files]
        values = self.given[flag][0].values if files else {}
        return [*(Assignment(axis, [value]) for axis, value in values.items()), *flags]

    def values(self, path: Path, overridden: Mapping[str, str]) -> dict[str, str]:
        """Return a file's axes, without those overridden or that came with an overridden torch."""
        return dict(self._read(path, overridden).values)

    def _read(self, path: Path, overridden: Mapping[str, str]) -> Given:
        asked = overridden.get("python") or next(iter(self.matrix.axes.get("python", ())), "")
        python = asked if re.fullmatch(r"3(\.\d+)+", asked) else None
        captured = stackfile.load(user_path(str(path)), python)
        dropped = {*overridden, *(["glibc"] if "image" in overridden else [])}
        own_torch = captured.stack.get("torch")
        other_torch = own_torch is not None and overridden.get("torch", own_torch) != own_torch
        dropped |= {"cuda", *axes.LIBRARIES} if other_torch else set()
        dropped |= {*axes.LIBRARIES} if "cuda" in overridden else set()
        values = dict(self._axes(path, captured, dropped))
        if captured.whole:
            # The packages axis installs them all, and says for itself what it could not.
            values = {a: v for a, v in values.items() if not axes.is_package_axis(a)}
            values[axes.PACKAGES] = str(path)
            stack = {name: value for name, value in captured.stack.items() if name != "numpy"}
            captured = dataclasses.replace(captured, stack=stack, packages={})
        if not other_torch:
            dropped.discard("torch")
            values |= self.pins(captured.packages, {**values, **overridden})
        return Given(user_path(str(path)), captured, values, frozenset(dropped))

    def not_honoured(
        self, jobs: Mapping[str, Sequence[Job]], driver: str | None
    ) -> list[NotHonoured]:
        """Return what the files of these flags describe, and the jobs of each flag did not have."""
        found = list(self.set_aside)
        for flag, its_jobs in jobs.items():
            recipes = (job.outcome for job in its_jobs if isinstance(job.outcome, Recipe))
            found += (note for recipe in recipes for note in recipe.notes)
            others = (each for name in jobs.keys() - {flag} for each in self.given.get(name, ()))
            other_side = next(others, None)
            for given in (files := self.given.get(flag, [])):
                own = (
                    j for j in its_jobs if not files[1:] or given.values.items() <= j.asked.items()
                )
                found += honoured.not_honoured(given, list(own), driver, other_side)
        return list(dict.fromkeys(found))

    def supersede(self, names: Collection[str]) -> None:
        """Note that other flags decide these axes, in place of the files that -a was given."""
        self.given["-a"] = [
            dataclasses.replace(given, superseded=given.superseded.union(names))
            for given in self.given.get("-a", [])
        ]

    def pins_for_today(self, given: Given, values: Mapping[str, str]) -> dict[str, str]:
        """Return the pins that a file needs when its stack is resolved as of today."""
        matrix = dataclasses.replace(self.matrix, as_of=self.matrix.as_of or TODAY)
        return dataclasses.replace(self, matrix=matrix).pins(given.captured.packages, values)

    def installs_today(self, values: Mapping[str, str]) -> bool:
        """Return whether a stack can be resolved as of today, for any workload."""
        matrix = dataclasses.replace(self.matrix, as_of=self.matrix.as_of or TODAY)
        return bool(dataclasses.replace(self, matrix=matrix)._locks(values))

    def as_matrix(self, files: Sequence[str]) -> Matrix:
        """Return the matrix of each file's stack, crossed with the axes that flags gave."""
        given = self.matrix.axes
        overridden = {axis: values[0] for axis, values in given.items()}
        self.given["-a"] = [self._read(Path(file), overridden) for file in files]
        stacks = [each.values for each in self.given["-a"]]
        if len(stacks) == 1:
            return dataclasses.replace(
                self.matrix, axes={**{a: (v,) for a, v in stacks[0].items()}, **given}
            )
        cells = (
            Cell({**stack, **cell.asked}, True) for stack in stacks for cell in self.matrix.cells()
        )
        return dataclasses.replace(self.matrix, axes={}, include=tuple(cells))

    def pins(self, packages: Mapping[str, str], values: Mapping[str, str]) -> dict[str, str]:
        """Return the `pkg.` axes that pin the packages that a stack needs to these versions."""
        pins: dict[str, str] = {}
        # Another version can need other packages.
        for _ in range(_ROUNDS):
            if not (more := dict(self._pins(packages, {**values, **pins}))):
                break
            pins |= more
        return pins

    def _axes(self, path: Path, captured: Captured, dropped: set[str]) -> Iterator[tuple[str, str]]:
        for component, value in captured.stack.items():
            axis = "pkg.numpy" if component == "numpy" else component
            if axis in dropped:
                continue
            if component == "driver":
                self.progress.note(
                    f"{path}: driver {value} belongs to its host; cells use this one's"
                )
            elif component in captured.bundled:
                self.progress.note(
                    f"{path}: {component} {value} came with its torch, and is not pinned"
                )
            elif component == "apex" and value == "0.1":
                self.progress.note(f"{path}: apex 0.1 names no commit, so Apex is left out")
            elif component == "torch":
                yield axis, self._torch(path, value)
            elif component == "glibc":
                yield axis, self._glibc(path, spelling.normal_value(axis, value))
            else:
                spelling.normal_value(axis, value)
                yield axis, value

    def _torch(self, path: Path, spelled: str) -> str:
        value = spelling.normal_value("torch", spelled)
        if not value[:1].isdigit():
            return value
        version, day = Version(value), nightly_date(value)
        if day and (today() - day).days <= _NIGHTLIES_KEPT_DAYS:
            return value
        if not version.is_prerelease and (not version.local or axes.cuda_of_variant(version.local)):
            return value
        known = [
            v
            for v, r in self.sources.index.releases("torch").items()
            if not v.is_prerelease and r.wheels
        ]
        base = Version(version.base_version)
        nearest = min((v for v in known if v >= base), default=max(known, default=base))
        self.progress.note(
            f"{path}: torch {value} is no release, so the nearest, {nearest}, stands in"
        )
        return str(nearest)

    def _glibc(self, path: Path, value: str) -> str:
        glibcs = self.sources.glibcs
        if not value[:1].isdigit():
            return value
        if host_glibc().version == Version(value) and Version(value) not in glibcs.versions():
            return axes.HOST
        if glibcs.find(Version(value)) or glibcs.lack_of_source(Version(value)):
            return value
        known = ", ".join(map(str, glibcs.versions()))
        raise UsageError(
            f"{path}: glibc {value} has no source, and is never rounded",
            f"after the file, give the same flag again with image=NAME, or glibc= one of {known}",
        )

    def _pins(
        self, packages: Mapping[str, str], values: Mapping[str, str]
    ) -> Iterator[tuple[str, str]]:
        """Yield a pin for each package that would resolve to another version than the file has."""
        for lock in self._locks(values) if packages else ():
            for package in lock.packages:
                axis, pinned = f"pkg.{package.name}", packages.get(package.name)
                has_axis = axis in values or package in map(lock.nvidia, axes.LIBRARIES)
                if (
                    pinned
                    and not has_axis
                    and package.kind != "project"
                    and self._differs(package.name, package.version, pinned)
                ):
                    yield axis, f"=={Version(pinned).public}"

    def _locks(self, values: Mapping[str, str]) -> list[Lock]:
        """Resolve a stack for each workload. A torch or Python that the matrix holds stays."""
        held = {
            axis: held_values
            for axis, held_values in self.matrix.axes.items()
            if axis in ("torch", "python") and len(held_values) == 1
        }
        single = {axis: (value,) for axis, value in values.items()}
        matrix = dataclasses.replace(
            self.matrix, axes=held | single, include=(), exclude=(), pairwise=False
        )
        jobs = self.planner.plan(matrix)[0]
        return [job.outcome.lock for job in jobs if isinstance(job.outcome, Recipe)]

    def _differs(self, name: str, resolved: str, pinned: str) -> bool:
        try:
            wanted = Version(Version(pinned).public)
        except InvalidVersion:
            return False
        if wanted == Version(Version(resolved).public):
            return False
        if wanted not in self.sources.index.releases(name):
            self.progress.note(f"{name} {pinned} is not on the index, so {resolved} stands in")
            return False
        return True
