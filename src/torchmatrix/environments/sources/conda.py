"""Query conda channels, and fetch interpreters, tools and users' environments from them."""

import functools
import json
import os
import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict
from urllib.parse import urlsplit

from packaging.version import InvalidVersion, Version

from torchmatrix.environments.configs.conda import CHANNEL, CondaSettings, conda_settings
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


@dataclass(frozen=True)
class CondaProblem:
    """The input of one solve of a user's conda environment. All the lists hold match specs.

    The builds in `preferred` are kept wherever the specs allow. With `as_is` they are all installed
    whatever their metadata says. `cuda` is the newest CUDA that the host's driver runs, and `until`
    is the last day whose uploads count.
    """

    specs: tuple[str, ...]
    channels: tuple[str, ...]
    glibc: str
    cuda: str | None = None
    until: str | None = None
    constraints: tuple[str, ...] = ()
    preferred: tuple[str, ...] = ()
    as_is: bool = False


class Conda:
    """This class queries conda-forge and installs from it.

    Answers are cached for a week, so that a tool's rebuild does not invalidate every stored trial.
    """

    def __init__(self, settings: Settings, metadata: Metadata) -> None:
        self._settings = settings
        self._metadata = metadata
        self._builds: Memo[dict[Version, CondaFile]] = Memo()
        self._reached: Memo[None] = Memo()
        self._logins: set[str] = set()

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

    def versions(self, name: str, spec: str = "", channels: Sequence[str] = ()) -> list[str]:
        """Return the versions of a package that match a version spec, oldest first."""
        spec = f"{name} {spec}".strip()
        return list(self._query("versions", channels, WEEK, f"the conda package {name}", spec=spec))

    def environment(self, problem: CondaProblem) -> list[CondaFile]:
        """Return the files of a user's environment. Raise Incompatible if there is none."""
        request = dict(vars(problem))
        what = f"the conda packages for {problem.specs[0]}"
        del request["channels"]
        answer = self._query("environment", problem.channels, WEEK, what, **request)
        if isinstance(answer, str):
            raise Incompatible("conflict", f"conda cannot install it: {_without_secrets(answer)}")
        return list(answer)

    def channel_name(self, file: CondaFile) -> str:
        """Return the name of a file's channel, which is the same on every mirror."""
        address = file["url"].rsplit("/", 2)[0]
        if address.endswith(self._channel):
            return CHANNEL
        path = urlsplit(address).path.strip("/")
        return path[path.find("pkgs/") :] if "pkgs/" in path else path.rpartition("/")[2]

    def _query(
        self, action: str, channels: Sequence[str], max_age: float, what: str, **arguments: object
    ) -> Any:
        """Ask the worker about these channels, or conda-forge, and cache its answer."""
        named = {channel: self._addresses(channel) for channel in channels or [CHANNEL]}
        addresses = [address for each in named.values() for address in each]
        shown = list(dict.fromkeys(map(_without_secrets, addresses)))
        self._logins.update(address for address in addresses if address not in shown)

        def ask() -> Any:
            for name, each in named.items():
                for address in set(map(_without_secrets, each)) - {self._channel}:
                    self._reached.get(address, functools.partial(self._reach, name, address))
            return self._ask(action, channels=shown, **arguments)

        return self._metadata.get((f"conda-{action}", shown, arguments), max_age, ask, what)

    def _reach(self, name: str, address: str) -> None:
        try:
            self._ask("versions", channels=[address], spec="python")
        except NetworkError as error:
            raise NetworkError(
                f"cannot reach the conda channel {_without_secrets(name)}: "
                + error.message.partition(f"{self._channel}: ")[2],
                "check the network, or take that channel out of the file",
            ) from None

    def _addresses(self, channel: str) -> list[str]:
        if channel.rstrip("/").rpartition("/")[2] == CHANNEL:
            return [self._channel]
        if server := self._settings.other_conda_channels:
            return [f"{server.rstrip('/')}/{urlsplit(channel).path.strip('/')}"]
        return conda_settings().addresses(channel)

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
            "logins": sorted(self._logins),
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
