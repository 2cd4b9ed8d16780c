"""Resolve requirements, as of a date, into exact files with uv."""

import contextlib
import dataclasses
import datetime
import re
import tomllib
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchmatrix.axes.environments import today
from torchmatrix.environments.resolve import uv_output
from torchmatrix.environments.resolve.problem import Problem
from torchmatrix.environments.resolve.uv_compile import UvCompile
from torchmatrix.environments.sources import Sources, uv
from torchmatrix.environments.sources.metadata import FOREVER, MINUTES_10
from torchmatrix.model.lock import Lock, Locked
from torchmatrix.util.errors import BuildFailed, Incompatible, NoBuildTools

__all__ = ["BAD_METADATA", "NEEDS_SOURCE", "Interpreter", "Problem", "Solver", "SourceMetadata"]

BAD_METADATA, NEEDS_SOURCE = "bad-metadata", "needs-source"
# Lends the interpreter of a Python version, for source packages that the host's cannot read.
Interpreter = Callable[[str], AbstractContextManager[Path]]
# Builds the one package of a lock with tools that suit it, and returns its metadata.
SourceMetadata = Callable[[Lock], str]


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
        self._uv = UvCompile(sources)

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
            keep=lambda: not (self._sources.settings.offline or problem in self._uv.wanting),
        )
        if isinstance(answer, str):
            raise uv_output.explain(answer, problem, self._sources.index)
        if isinstance(answer, dict):
            conflict = uv_output.explain(answer[NEEDS_SOURCE], problem, self._sources.index)
            raise Incompatible(NEEDS_SOURCE, conflict.reason)
        packages = [Locked(**package) for package in answer]
        self._sources.index.note_listed(package.name for package in packages if package.file)
        return packages

    def needed_by_others(self, problem: Problem) -> set[str]:
        """Return the packages of a solution that another package of it depends on."""

        def names() -> list[str]:
            lines = self._uv.run(problem, set(), None, annotated=True).out.splitlines()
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
                finished = self._uv.run(problem, only_binary, python, built.values())
                if not finished.code:
                    packages = tomllib.loads(finished.out).get("packages", [])
                    locked = [
                        uv_output.locked(package, problem, self._sources.index)
                        for package in packages
                    ]
                    sources = [(p.name, p.version) for p in locked if p.kind == "sdist"]
                    first = first or {p.name: p.version for p in locked}
                    moved = {p.name for p in locked if first.get(p.name, p.version) != p.version}
                    if problem.unfit_wheels == "older" and moved - only_binary:
                        return {NEEDS_SOURCE: f"no wheel fits {', '.join(sorted(only_binary))}"}
                    more = self._with_wheels(sources) - only_binary
                    if not more or problem.unfit_wheels == "build":
                        return [vars(package) for package in locked]
                elif unbuilt := uv_output.unbuilt(finished.err):
                    if not (more := self._with_wheels([unbuilt]) - only_binary):
                        if not python:
                            python = stack.enter_context(self._interpreter(problem.python))
                        elif unbuilt not in built and (text := self._built(*unbuilt, problem)):
                            built[unbuilt] = text
                        else:
                            raise BuildFailed(" ".join(unbuilt), finished.err)
                elif uv_output.is_conflict(finished.err):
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
            finished = self._uv.run(alone, set(), None, flags=["--no-deps"])
            if finished.code:
                raise uv.fetch_error(f"find {name} {version}", finished.err)
            (package,) = tomllib.loads(finished.out)["packages"]
            locked = uv_output.locked(package, alone, self._sources.index)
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
