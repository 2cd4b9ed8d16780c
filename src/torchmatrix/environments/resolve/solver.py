"""Resolve requirements, as of a date, into exact files with uv."""

import contextlib
import dataclasses
import datetime
import re
import sys
import tomllib
import zipfile
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchmatrix.axes.environments import today
from torchmatrix.environments.resolve import wheels
from torchmatrix.environments.sources import Sources, http, uv
from torchmatrix.environments.sources.index import Index
from torchmatrix.environments.sources.metadata import FOREVER, MINUTES_10
from torchmatrix.environments.sources.offline import NotFetched
from torchmatrix.model.lock import Lock, Locked
from torchmatrix.util.errors import BuildFailed, Incompatible, NoBuildTools
from torchmatrix.util.text import one_line
from torchmatrix.util.workspace import workspace

BAD_METADATA, NEEDS_SOURCE = "bad-metadata", "needs-source"
# Lends the interpreter of a Python version, for source packages that the host's cannot read.
Interpreter = Callable[[str], AbstractContextManager[Path]]
# Builds the one package of a lock with tools that suit it, and returns its metadata.
SourceMetadata = Callable[[Lock], str]


@dataclass(frozen=True)
class Problem:
    """The input of one resolution.

    Packages in `pinned` ignore `until`, because a release can gain wheels weeks later. `foreign`
    has the name, version and metadata of packages that were chosen from another index.

    `unfit_wheels` says what to do about a release that has wheels, but none for this cell: "avoid"
    takes any older versions that avoid it, "older" takes only an older version of that same
    package, and "build" builds it from source.
    """

    python: str
    level: int
    requirements: tuple[str, ...]
    until: datetime.date | None = None
    pinned: tuple[str, ...] = ()
    overrides: tuple[str, ...] = ()
    excludes: tuple[str, ...] = ()
    preferences: tuple[str, ...] = ()
    foreign: tuple[tuple[str, str, str], ...] = ()
    unfit_wheels: Literal["avoid", "older", "build"] = "avoid"
    constraints: tuple[str, ...] = ()


class Solver:
    """This class runs uv's resolver and caches its solutions.

    A solution for a day that has passed cannot change, so it never expires.
    """

    def __init__(
        self,
        sources: Sources,
        interpreter: Interpreter,
        source_metadata: SourceMetadata | None = None,
    ) -> None:
        self._source_metadata = source_metadata
        self._sources = sources
        self._interpreter = interpreter
        self._wanting: set[Problem] = set()

    def solve(self, problem: Problem) -> list[Locked]:
        """Return the files to install. Raise Incompatible if no set of versions will do."""
        if not problem.requirements:
            return []
        settled = problem.until is not None and problem.until < today()
        answer = self._sources.metadata.get(
            self._key(problem),
            FOREVER if settled else MINUTES_10,
            lambda: self._solve(problem),
            # A solution from old pages, or one that lacked a page, must not be cached.
            keep=lambda: not (self._sources.settings.offline or problem in self._wanting),
        )
        if isinstance(answer, str):
            raise self._explain(answer, problem)
        if isinstance(answer, dict):
            raise Incompatible(NEEDS_SOURCE, self._explain(answer[NEEDS_SOURCE], problem).reason)
        return [Locked(**package) for package in answer]

    def needed_by_others(self, problem: Problem) -> set[str]:
        """Return the packages of a solution that another package of it depends on."""

        def names() -> list[str]:
            lines = self._compile(problem, set(), None, annotated=True).out.splitlines()
            found = (re.match(r"([\w.-]+).*# via (.*)", line) for line in lines)
            return [each[1] for each in found if each and re.search(r"(^|, )\w", each[2])]

        key = ("needed", *self._key(problem))
        return (
            set(self._sources.metadata.get(key, FOREVER, names)) if problem.requirements else set()
        )

    def known_until(self, problem: Problem) -> datetime.date:
        """Return the last day whose uploads a solution can know of, which offline may be past."""
        if not self._sources.settings.offline:
            return today()
        names = (canonicalize_name(Requirement(text).name) for text in problem.requirements)
        solved = self._sources.metadata.day(self._key(problem))
        return solved or min(self._sources.index.read_on(names), default=today())

    def _key(self, problem: Problem) -> tuple[object, ...]:
        # A solution that `fetch` of an earlier release cached has a key without constraints.
        fields = dataclasses.astuple(problem)
        return "solution", self._sources.index.key, fields if problem.constraints else fields[:-1]

    def _solve(self, problem: Problem) -> list[dict[str, Any]] | dict[str, str] | str:
        """Return the packages, or the text of the conflict.

        A conflict that a source build would avoid comes in a dict under NEEDS_SOURCE. A release
        with no wheels at all is built from source, and any other as `problem.unfit_wheels` says.
        """
        first: dict[str, str] = {}
        only_binary = {"numpy"}
        with contextlib.ExitStack() as stack:
            python: Path | None = None
            built: dict[tuple[str, str], str] = {}
            while True:
                finished = self._compile(problem, only_binary, python, built.values())
                if not finished.code:
                    packages = tomllib.loads(finished.out).get("packages", [])
                    locked = [
                        _locked(package, problem, self._sources.index) for package in packages
                    ]
                    sources = [(p.name, p.version) for p in locked if p.kind == "sdist"]
                    first = first or {p.name: p.version for p in locked}
                    moved = {p.name for p in locked if first.get(p.name, p.version) != p.version}
                    if problem.unfit_wheels == "older" and moved - only_binary:
                        return {NEEDS_SOURCE: f"no wheel fits {', '.join(sorted(only_binary))}"}
                    more = self._with_wheels(sources) - only_binary
                    if not more or problem.unfit_wheels == "build":
                        return [vars(package) for package in locked]
                elif unbuilt := _unbuilt(finished.err):
                    if not (more := self._with_wheels([unbuilt]) - only_binary):
                        if not python:
                            python = stack.enter_context(self._interpreter(problem.python))
                        elif unbuilt not in built and (text := self._built(*unbuilt, problem)):
                            built[unbuilt] = text
                        else:
                            raise BuildFailed(" ".join(unbuilt), finished.err)
                elif _is_conflict(finished.err):
                    conflict = uv.last_cause(finished.err)
                    return {NEEDS_SOURCE: conflict} if first else conflict
                else:
                    raise uv.fetch_error("resolve the packages", finished.err)
                only_binary |= more

    def _built(self, name: str, version: str, problem: Problem) -> str | None:
        """Return the metadata of a source package that uv cannot read, if other tools can build it.

        uv has one date for the packages and their build tools, which may not suit the package.
        """
        if not (build := self._source_metadata):
            return None

        def metadata() -> str:
            alone = Problem(problem.python, problem.level, (f"{name}=={version}",))
            finished = self._compile(alone, set(), None, flags=["--no-deps"])
            if finished.code:
                raise uv.fetch_error(f"find {name} {version}", finished.err)
            (package,) = tomllib.loads(finished.out)["packages"]
            locked = _locked(package, alone, self._sources.index)
            as_of = str(problem.until) if problem.until else None
            return build(Lock(problem.python, problem.level, (locked,), as_of, ""))

        key = ("source", self._sources.index.key, name, version, problem.python)
        with contextlib.suppress(NoBuildTools):
            return str(self._sources.metadata.get(key, FOREVER, metadata))
        return None

    def _with_wheels(self, releases: list[tuple[str, str]]) -> set[str]:
        pages = {name: self._sources.index.releases(name) for name, _ in releases}
        found = ((name, pages[name].get(Version(version))) for name, version in releases)
        return {name for name, release in found if release and release.has_wheels}

    def _compile(
        self,
        problem: Problem,
        only_binary: set[str],
        python: Path | None,
        metadata: Collection[str] = (),
        flags: Sequence[str] = (),
        annotated: bool = False,
    ) -> Any:
        settings = self._sources.settings
        with workspace(settings.cache) as work:
            arguments = ["pip", "compile", "requirements.in", "--no-header"]
            arguments += [f"--python={python or sys.executable}", *flags]
            arguments += uv.target_flags(problem.python, problem.level)
            arguments += [f"--only-binary={name}" for name in sorted(only_binary)]
            if not settings.offline:
                arguments += [f"--refresh-package={name}" for name in problem.pinned]
            if settings.refresh:
                arguments.append("--refresh")
            arguments += uv.date_flags(problem.until, problem.pinned)
            if metadata:
                (work / "uv.toml").write_text(uv.metadata_settings(metadata))
                arguments.append("--config-file=uv.toml")
            for option in ("overrides", "excludes", "constraints"):
                if lines := getattr(problem, option):
                    (work / f"{option}.in").write_text("\n".join(lines))
                    arguments.append(f"--{option}={option}.in")
            shells = [_write_shell(work, *package) for package in problem.foreign]
            (work / "requirements.in").write_text("\n".join([*problem.requirements, *shells]))
            env = uv.uv_environment(settings, settings.cache / "metadata" / "uv")
            env["RUST_LOG"] = "uv=debug" if settings.offline else "uv_resolver=debug"

            def run(*more: str) -> Any:
                finished = uv.run_uv([*arguments, *more], env, work)
                uv.check_wheels_read(finished.err)
                if settings.offline:
                    self._check_fetched(finished.err)
                else:
                    self._check_pages(finished.err, problem)
                return dataclasses.replace(finished, err=uv.without_debugging(finished.err))

            if annotated:
                return run("--annotation-style=line")
            arguments.append("--no-annotate")
            if problem.preferences:
                # uv keeps the versions of an existing output file wherever it can.
                (work / "out.txt").write_text("\n".join(problem.preferences))
                first = run("--output-file=out.txt")
                if first.code:
                    return first
                pins = re.findall(r"(?m)^[\w.-]+==.*", (work / "out.txt").read_text())
                (work / "out.txt").write_text("\n".join(pins))
                arguments.append("--constraints=out.txt")
            return run("--format=pylock.toml")

    def _check_pages(self, log: str, problem: Problem) -> None:
        """Read the index page of each package that uv found no version of, to detect a bad page.

        uv takes any web page for one with no versions, and backs off to older dependents. If a
        package has no releases, the solution is not cached.
        """
        for name in uv.unsatisfied(log):
            if not self._sources.index.releases(name, fresh=True):
                self._wanting.add(problem)

    def _check_fetched(self, log: str) -> None:
        """Raise NotFetched unless uv had, offline, all that it would have had with the network."""
        pages, names = uv.uncached(log)
        lacking = [page for page in pages if not self._sources.index.lacks(page)]
        lacking += [f"the metadata of a release of {name}" for name in names]
        if lacking:
            raise NotFetched(", ".join(lacking))
        if uv.lacked_network(log):
            raise NotFetched(one_line(uv.causes(log)[0], 200))

    def _explain(self, conflict: str, problem: Problem) -> Incompatible:
        """Return uv's conflict as an Incompatible in plainer words.

        If the cause is that a dependency needs a newer glibc, this raises GlibcTooOld instead.
        """
        for name, version in re.findall(
            r"([\w.-]+)(?:\{.*?\})?==([\w.]+) has no (?:usable )?wheels", conflict
        ):
            if release := self._sources.index.releases(name).get(Version(version)):
                python = Version(problem.python)
                if wheels.fits(release, python):
                    wheels.check_glibc(name, release, python, problem.level)
        conflict = re.sub(
            r",? we can conclude that your requirements are unsatisfiable\.?", "", conflict
        )
        conflict = re.sub(r"\{[^}]*\}", "", conflict.replace("you require", "the cell asks for"))
        return Incompatible("conflict", one_line(conflict.removeprefix("Because ")))


def _write_shell(folder: Path, name: str, version: str, metadata: str) -> str:
    """Write a wheel that holds only metadata, and return its relative path.

    Given the real wheel, uv would download all of it to hash it.
    """
    stem = f"{name.replace('-', '_')}-{version}"
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        wheel.writestr(f"{stem}.dist-info/METADATA", metadata)
        wheel.writestr(f"{stem}.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        wheel.writestr(f"{stem}.dist-info/RECORD", "")
    return f"./{stem}-py3-none-any.whl"


def _unbuilt(problems: str) -> tuple[str, str] | None:
    found = re.search(r"Failed to (?:download and )?build `([\w.-]+)==([^`]+)`", problems)
    return (found[1], found[2]) if found and "Failed to fetch" not in problems else None


def _is_conflict(problems: str) -> bool:
    """Return whether uv failed on a real conflict, and not because an index refused access.

    uv describes a package that it was not allowed to read as one that does not exist.
    """
    refused = re.search(r"\b40[13]\b.*(Unauthorized|Forbidden)|could not be queried", problems)
    return "No solution found" in problems and not refused


def _locked(package: Mapping[str, Any], problem: Problem, index: Index) -> Locked:
    def filename(file: Mapping[str, Any]) -> str:
        return str(file.get("name") or http.file_name(file.get("url") or file["path"]))

    if "archive" in package and any(package["name"] == name for name, *_ in problem.foreign):
        return Locked(package["name"], package["version"], file="", sha256="")
    files = {filename(file): file for file in package.get("wheels", [])}
    wheel = wheels.best_wheel(files, Version(problem.python), problem.level)
    file = files[wheel] if wheel else package.get("sdist")
    if file is None:
        raise Incompatible("conflict", f"{package['name']} is required by URL, not from the index")
    sha256, size = file.get("hashes", {}).get("sha256", ""), file.get("size", 0)
    if path := index.on_disk(filename(file)):
        sha256, size = index.measured(path)
    return Locked(
        name=package["name"],
        version=package["version"],
        file=filename(file),
        sha256=sha256,
        size=size,
        kind="wheel" if wheel else "sdist",
    )
