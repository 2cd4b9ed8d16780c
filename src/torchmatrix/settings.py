"""Where things come from and go to: flags, then variables, then pip's, uv's and apt's settings."""

import configparser
import contextlib
import os
import ssl
import sys
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import platformdirs

from torchmatrix.errors import UsageError
from torchmatrix.text import without_credentials
from torchmatrix.units import parse_size


@dataclass(frozen=True)
class Settings:
    """Read once, at the start of a command."""

    cache: Path
    index: str
    conda_channel: str = "conda-forge"
    debian_mirror: str | None = None
    budget: int | None = None
    refresh: bool = False
    torch_index: str | None = None
    offline: bool = False
    torch_git: str = "https://github.com/pytorch/pytorch"

    @classmethod
    def load(
        cls,
        index: str | None = None,
        refresh: bool = False,
        torch_index: str | None = None,
        offline: bool = False,
    ) -> "Settings":
        """From the environment, with the flags that override it."""
        cache = os.environ.get("TORCHMATRIX_CACHE") or platformdirs.user_cache_dir("torchmatrix")
        budget = os.environ.get("TORCHMATRIX_CACHE_BUDGET")
        index = index or next(filter(None, _configured_indexes()))
        torch_index = torch_index or os.environ.get("TORCHMATRIX_TORCH_INDEX")
        folder = Path(cache).expanduser().resolve()
        if os.pathsep in str(folder):
            raise UsageError(
                f"the cache {folder} has a colon in its path, so it cannot go on a PATH",
                "choose another with TORCHMATRIX_CACHE",
            )
        return cls(
            cache=folder,
            index=_url(index, "its simple API, which usually ends in /simple"),
            torch_index=torch_index
            and _url(torch_index, "the folder that holds cpu/ and nightly/"),
            torch_git=os.environ.get("TORCHMATRIX_TORCH_GIT") or cls.torch_git,
            conda_channel=os.environ.get("TORCHMATRIX_CONDA_CHANNEL") or cls.conda_channel,
            debian_mirror=os.environ.get("TORCHMATRIX_DEBIAN_MIRROR") or None,
            budget=parse_size(budget, "TORCHMATRIX_CACHE_BUDGET") if budget else None,
            refresh=refresh,
            offline=offline,
        )


def _url(index: str, what: str) -> str:
    if not index.startswith(("http://", "https://")):
        raise UsageError(
            f"the index {without_credentials(index)!r} is not an http or https URL",
            f"give the address of {what}",
        )
    return index.rstrip("/") + "/"


def certificates() -> str | None:
    """The CA bundle that the user names, else the system's, so that TLS proxies work."""
    named = (os.environ.get(name) for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT"))
    return next(filter(None, named), None) or ssl.get_default_verify_paths().cafile


def _configured_indexes() -> Iterator[str | None]:
    for name in ("TORCHMATRIX_INDEX", "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "UV_INDEX_URL"):
        yield os.environ.get(name)
    user = platformdirs.user_config_path()
    for path in (
        os.environ.get("PIP_CONFIG_FILE") or os.devnull,
        Path(sys.prefix, "pip.conf"),
        user / "pip/pip.conf",
        Path("~/.pip/pip.conf").expanduser(),
        "/etc/pip.conf",
        "/etc/xdg/pip/pip.conf",
    ):
        pip = configparser.RawConfigParser()
        with contextlib.suppress(configparser.Error, UnicodeError):
            pip.read(path)
        for section in ("install", "global"):
            for key in ("index-url", "index_url"):
                yield pip.get(section, key, fallback=None)
    for path in (os.environ.get("UV_CONFIG_FILE", ""), user / "uv/uv.toml", "/etc/uv/uv.toml"):
        try:
            uv = tomllib.loads(Path(path or os.devnull).read_text(encoding="utf-8"))
        except (OSError, ValueError):
            continue
        yield from (entry.get("url") for entry in uv.get("index", []) if entry.get("default"))
        yield uv.get("index-url") or uv.get("pip", {}).get("index-url")
    from pypi_simple import PYPI_SIMPLE_ENDPOINT

    yield PYPI_SIMPLE_ENDPOINT
