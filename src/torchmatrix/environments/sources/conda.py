"""Fetch interpreters, shell tools, compilers and sysroots from conda-forge."""

import functools
import json
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypedDict

from packaging.version import InvalidVersion, Version

from torchmatrix.environments.configs.conda import CondaSettings, conda_settings
from torchmatrix.environments.settings import Settings, certificates
from torchmatrix.environments.sources.metadata import WEEK, Metadata
from torchmatrix.environments.sources.offline import need_network
from torchmatrix.util import commands, resources
from torchmatrix.util.digest import digest
from torchmatrix.util.errors import Incompatible, NetworkError
from torchmatrix.util.memo import Memo
from torchmatrix.util.platforms import PLATFORM
from torchmatrix.util.text import one_line, without_credentials

# The package of conda-forge that holds a glibc.
SYSROOT = f"sysroot_{PLATFORM.conda_subdir}"


class CondaFile(TypedDict):
    """The channel's record of one conda package file."""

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
    """This class queries conda-forge and installs from it.

    Answers are cached for a week, so that a tool's rebuild does not invalidate every stored trial.
    """

    def __init__(self, settings: Settings, metadata: Metadata) -> None:
        self._settings = settings
        self._metadata = metadata
        self._builds: Memo[dict[Version, CondaFile]] = Memo()

    @functools.cached_property
    def _access(self) -> CondaSettings:
        named = self._settings.conda_channel
        return CondaSettings((named.rstrip("/"),), {}) if named else conda_settings()

    @property
    def _channel(self) -> str:
        """Return the channel address for every record, whatever the mirror or the login."""
        return _without_secrets(self._access.mirrors[0])

    def builds(self, name: str) -> dict[Version, CondaFile]:
        """Return the newest build of each final release of a package, oldest release first."""
        return self._builds.get(name, lambda: self._newest_builds(name))

    def _newest_builds(self, name: str) -> dict[Version, CondaFile]:
        files: dict[str, list[CondaFile]] = self._metadata.get(
            ("conda-builds", self._channel),
            WEEK,
            lambda: self._ask("list", names=["python", SYSROOT]),
            f"the Pythons and glibcs of {self._channel}",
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
        """Return the files of an environment that runs on `glibc`, by default any cell's oldest."""
        glibc = glibc or resources.data("layers")["glibc"]["oldest"]
        answer = self._metadata.get(
            ("conda-solve", self._channel, specs, glibc),
            WEEK,
            lambda: self._ask("solve", specs=specs, glibc=glibc),
            f"the conda packages for {specs[0]}",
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
        need_network(self._settings, f"packages of {self._channel}")
        request = {
            "action": action,
            "channel": self._channel,
            "subdirs": [PLATFORM.conda_subdir, "noarch"],
            "mirrors": self._access.mirrors,
            "cache": self._settings.cache / "metadata" / "conda" / digest(self._channel)[:8],
            **arguments,
        }
        env = dict(os.environ)
        for scheme, proxy in self._access.proxies.items():
            env[f"{scheme}_proxy"] = env[f"{scheme.upper()}_PROXY"] = proxy
        if bundle := certificates():
            env["SSL_CERT_FILE"] = bundle
        finished = commands.run(
            [sys.executable, "-P", Path(__file__).with_name("conda_worker.py")],
            env=env,
            stdin=json.dumps(request, default=str),
        )
        if finished.code:
            raise NetworkError(
                f"cannot fetch from the conda channel {self._channel}: "
                + one_line(_without_secrets(finished.err), 240),
                "check the network, or name a mirror in TORCHMATRIX_CONDA_CHANNEL",
            )
        return json.loads(finished.out)


def _without_secrets(text: str) -> str:
    """Return text without the credentials in its URLs, or a channel's token in their paths."""
    return re.sub(r"/t/[\w-]+(?=/)", "", without_credentials(text))
