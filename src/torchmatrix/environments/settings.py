"""Decide where things are fetched from and cached.

Flags come first, then environment variables, then the settings of pip, uv and apt.
"""

import dataclasses
import os
import re
import ssl
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote, urlsplit

import platformdirs

from torchmatrix.environments.configs.pip import pip_settings, uv_index_setting, uv_index_variable
from torchmatrix.util.errors import UsageError
from torchmatrix.util.files import user_path
from torchmatrix.util.text import without_credentials
from torchmatrix.util.units import parse_duration, parse_size

_YES, _NO = ("1", "true", "yes", "on", "y", "t"), ("", "0", "false", "no", "off", "n", "f")
_SIMPLE_API = "its simple API, which usually ends in /simple, or a folder of wheels"


@dataclass(frozen=True)
class Settings:
    """The cache and network settings, which are read once at the start of a command.

    Addresses can hold passwords, so never store one. A folder is given as a file: URL.

    `index` is empty if there is none. `links` are pip's find-links. Without a `conda_channel`,
    conda's own settings decide. `timeout` is how many seconds a server may stay silent.
    """

    cache: Path
    index: str = field(repr=False)
    conda_channel: str | None = field(default=None, repr=False)
    debian_mirror: str | None = field(default=None, repr=False)
    budget: int | None = None
    refresh: bool = False
    torch_index: str | None = field(default=None, repr=False)
    offline: bool = False
    torch_git: str = "https://github.com/pytorch/pytorch"
    extra_indexes: tuple[str, ...] = field(default=(), repr=False)
    links: tuple[str, ...] = field(default=(), repr=False)
    proxy: str | None = field(default=None, repr=False)
    timeout: float = 60.0
    ubuntu_mirror: str = field(default="https://archive.ubuntu.com/ubuntu", repr=False)
    # The server that has every conda channel but conda-forge, each in a folder of its name.
    other_conda_channels: str | None = field(default=None, repr=False)

    @classmethod
    def load(
        cls,
        index: str | None = None,
        refresh: bool = False,
        torch_index: str | None = None,
        offline: bool = False,
        cache: Path | None = None,
        budget: int | None = None,
    ) -> "Settings":
        """Read the settings from the environment. The arguments are flags, which override it."""
        named = cache or os.environ.get("TORCHMATRIX_CACHE")
        if budget is None and (size := os.environ.get("TORCHMATRIX_CACHE_BUDGET")):
            budget = parse_size(size, "TORCHMATRIX_CACHE_BUDGET")
        torch_index = torch_index or os.environ.get("TORCHMATRIX_TORCH_INDEX")
        folder = user_path(str(named or platformdirs.user_cache_dir("torchmatrix"))).resolve()
        if os.pathsep in str(folder):
            raise UsageError(
                f"the cache {folder} has a colon in its path, so it cannot go on a PATH",
                "choose another with TORCHMATRIX_CACHE",
            )
        offline |= _switch(os.environ.get("TORCHMATRIX_OFFLINE", ""), "TORCHMATRIX_OFFLINE")
        if offline and refresh:
            raise UsageError(
                "--refresh needs the network", "leave out --offline and TORCHMATRIX_OFFLINE"
            )
        pip = pip_settings()
        index, extra, links = _package_sources(index or os.environ.get("TORCHMATRIX_INDEX"), pip)
        proxy, timeout = pip.get("proxy"), pip.get("timeout") or pip.get("default-timeout")
        return cls(
            cache=folder,
            index=index,
            torch_index=torch_index
            and _url(torch_index, "the folder that holds cpu/ and nightly/").rstrip("/") + "/",
            torch_git=os.environ.get("TORCHMATRIX_TORCH_GIT") or cls.torch_git,
            conda_channel=os.environ.get("TORCHMATRIX_CONDA_CHANNEL") or None,
            debian_mirror=os.environ.get("TORCHMATRIX_DEBIAN_MIRROR") or None,
            ubuntu_mirror=os.environ.get("TORCHMATRIX_UBUNTU_MIRROR") or cls.ubuntu_mirror,
            other_conda_channels=os.environ.get("TORCHMATRIX_OTHER_CONDA_CHANNELS") or None,
            budget=budget,
            refresh=refresh,
            offline=offline,
            extra_indexes=extra,
            links=links,
            proxy=proxy and (proxy if "://" in proxy else f"http://{proxy}"),
            timeout=parse_duration(timeout, "pip's timeout") if timeout else cls.timeout,
        )

    def with_sources(
        self, index: str | None, extra: Sequence[str], links: Sequence[str]
    ) -> "Settings":
        """Return the settings with another index, if one is given, and with more places to look."""
        first = _index(index) if index else self.index
        others = dict.fromkeys([*self.extra_indexes, *map(_index, extra)])
        return dataclasses.replace(
            self,
            index=first,
            extra_indexes=tuple(url for url in others if url != first),
            links=tuple(dict.fromkeys([*self.links, *filter(None, map(_link, links))])),
        )


def certificates() -> str | None:
    """Return the CA bundle that the user names, else the system's, so that TLS proxies work."""
    named = (os.environ.get(name) for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"))
    found = next(filter(None, named), None) or pip_settings().get("cert")
    return found or ssl.get_default_verify_paths().cafile


def local_path(address: str) -> Path | None:
    """Return the file or folder that a path or a file: URL names, or None for any other URL."""
    if address.startswith("file:"):
        return Path(unquote(urlsplit(address).path))
    return None if re.search(r"://|:[^/]*@", address) else user_path(address).resolve()


def _switch(text: str, name: str) -> bool:
    if text.strip().lower() not in (*_YES, *_NO):
        raise UsageError(f"{name} is {text!r}", "set it to 1 or 0")
    return text.strip().lower() in _YES


def _package_sources(
    named: str | None, pip: dict[str, str]
) -> tuple[str, tuple[str, ...], tuple[str, ...]]:
    """Return the index, the extra indexes and the find-links.

    If `named` is a folder, it is the only source, and pip's settings add nothing.
    """
    if named and local_path(named):
        folder = _index(named)
        return folder, (), (folder,)
    links = tuple(filter(None, map(_link, pip.get("find-links", "").split())))
    if not named and _switch(pip.get("no-index", ""), "pip's no-index"):
        return "", (), links
    index = named or os.environ.get("PIP_INDEX_URL") or uv_index_variable()
    index = index or pip.get("index-url") or uv_index_setting() or _usual_index()
    first, *extra = dict.fromkeys(map(_index, (index, *pip.get("extra-index-url", "").split())))
    return first, tuple(extra), links


def _usual_index() -> str:
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    return PYPI_SIMPLE_ENDPOINT


def _index(address: str) -> str:
    path = local_path(address)
    url = path.as_uri() if path and path.is_dir() else _url(address, _SIMPLE_API)
    return url.rstrip("/") + "/"


def _link(address: str) -> str | None:
    """Return the URL of a find-links entry, or None for a folder that is missing or empty.

    pip skips a missing folder too. An empty one is skipped so that it does not invalidate the
    cache.
    """
    if not (path := local_path(address)):
        return _url(address, "a page of links, or a folder of wheels")
    filled = os.access(path, os.R_OK) and (path.is_file() or any(path.iterdir()))
    return path.as_uri() if filled else None


def _url(address: str, what: str) -> str:
    if not address.startswith(("http://", "https://")):
        shown = without_credentials(address) if "://" in address else address.rpartition("@")[2]
        raise UsageError(
            f"the index {shown!r} is not an http or https URL", f"give the address of {what}"
        )
    try:
        _ = urlsplit(address).port
    except ValueError:
        raise UsageError(
            f"the address of the index at {address.rpartition('@')[2]} is malformed",
            "in a password, write / as %2F, # as %23 and ? as %3F",
        ) from None
    return address
