"""Run `uv pip compile` on a problem, and check that uv saw all of the index that it needed."""

import dataclasses
import re
import sys
import zipfile
from collections.abc import Collection, Sequence
from pathlib import Path

from torchmatrix.environments.resolve.problem import Problem
from torchmatrix.environments.sources import Sources, uv
from torchmatrix.environments.sources.offline import NotFetched
from torchmatrix.util.commands import Finished
from torchmatrix.util.errors import NetworkError
from torchmatrix.util.text import one_line
from torchmatrix.util.workspace import workspace

_ONLINE_LOG = "uv_resolver=debug,uv_client::cached_client=trace"


class UvCompile:
    """Runs uv's resolver. `wanting` has the problems for which the index lacked a package."""

    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self.wanting: set[Problem] = set()

    def run(
        self,
        problem: Problem,
        only_binary: set[str],
        python: Path | None,
        metadata: Collection[str] = (),
        flags: Sequence[str] = (),
        annotated: bool = False,
    ) -> Finished:
        """Run uv once. It prints a pylock.toml, or if `annotated` who needs each pin."""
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
            env["RUST_LOG"] = "uv=debug" if settings.offline else _ONLINE_LOG

            def run(*more: str) -> Finished:
                finished = uv.run_uv([*arguments, *more], env, work)
                uv.check_wheels_read(finished.err)
                if settings.offline:
                    self._check_fetched(finished.err, problem)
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
        package has no releases, the solution is not cached. If uv got a 404 for a page that does
        exist, that is a NetworkError.
        """
        index, missed = self._sources.index, uv.answered(log, 404)
        index.note_found(uv.answered(log, 200))
        for name in uv.unsatisfied(log):
            if not index.releases(name, fresh=True):
                self.wanting.add(problem)
            for page in missed:
                if page.endswith(f"/{name}/") and index.has_files_at(page):
                    raise NetworkError(f"{page} exists, and yet it answered 404", "try again")

    def _check_fetched(self, log: str, problem: Problem) -> None:
        """Raise NotFetched unless uv had, offline, all that it would have had with the network."""
        pages, names = uv.uncached(log)
        lacking = [page for page in pages if not self._sources.index.lacks(page)]
        for name in names:
            asked = (text for text in problem.requirements if text.startswith(f"{name}=="))
            release = next(asked, f"a release of {name}")
            lacking.append(f"the metadata of {release} for Python {problem.python}")
        if lacking:
            raise NotFetched(", ".join(lacking))
        if uv.lacked_network(log):
            raise NotFetched(one_line(uv.causes(log)[0], 200))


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
