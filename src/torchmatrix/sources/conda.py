"""conda-forge: interpreters, shell tools, compilers and sysroots."""

import json
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict

from packaging.version import InvalidVersion, Version

from torchmatrix import commands, resources
from torchmatrix.errors import Incompatible, NetworkError
from torchmatrix.settings import Settings
from torchmatrix.sources.metadata import WEEK, Metadata
from torchmatrix.text import one_line, without_credentials


class CondaFile(TypedDict):
    """One package file."""

    name: str
    version: str
    build: str
    build_number: int
    subdir: str
    depends: list[str]
    fn: str
    url: str
    sha256: str
    size: int


class Conda:
    """Answers are kept for a week, so that a tool's rebuild does not void every stored trial."""

    def __init__(self, settings: Settings, metadata: Metadata) -> None:
        self._channel = settings.conda_channel
        self._repodata = settings.cache / "metadata" / "conda"
        self._metadata = metadata

    def builds(self, name: str) -> dict[Version, CondaFile]:
        """The newest build of each final release, oldest release first."""
        files: dict[str, list[CondaFile]] = self._metadata.get(
            ("conda-builds", self._channel),
            WEEK,
            lambda: self._ask("list", names=["python", "sysroot_linux-64"]),
        )
        newest = {}
        for file in files[name]:
            try:
                version = Version(file["version"])
            except InvalidVersion:
                continue
            if not version.is_prerelease:
                newest[version] = file
        return dict(sorted(newest.items()))

    def solve(self, specs: Sequence[str], glibc: str | None = None) -> list[CondaFile]:
        """The files of an environment that runs on that glibc, else on the oldest of any cell."""
        glibc = glibc or resources.data("layers")["glibc"]["oldest"]
        answer = self._metadata.get(
            ("conda-solve", self._channel, specs, glibc),
            WEEK,
            lambda: self._ask("solve", specs=specs, glibc=glibc),
        )
        if isinstance(answer, str):
            raise Incompatible("no-python", f"conda-forge cannot install {specs[0]}: {answer}")
        return list(answer)

    def install(self, files: list[CondaFile], prefix: Path, final_prefix: str, work: Path) -> None:
        """Install into `prefix` what will be run from `final_prefix`."""
        self._ask("install", files=files, prefix=prefix, final_prefix=final_prefix, work=work)

    def extract(self, file: CondaFile, folder: Path) -> None:
        """Download one package, check its hash and unpack it."""
        self._ask("extract", file=file, folder=folder)

    def _ask(self, action: str, **arguments: object) -> Any:
        request = {"action": action, "channel": self._channel, "cache": self._repodata, **arguments}
        finished = commands.run(
            [sys.executable, "-P", Path(__file__).with_name("conda_worker.py")],
            stdin=json.dumps(request, default=str),
        )
        if finished.code:
            raise NetworkError(
                f"cannot fetch from the conda channel {without_credentials(self._channel)}: "
                + one_line(finished.err, 240),
                "check the network, or name a mirror in TORCHMATRIX_CONDA_CHANNEL",
            )
        return json.loads(finished.out)
