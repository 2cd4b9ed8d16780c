"""Read the address of conda-forge, and the proxies, from conda's and mamba's settings."""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from torchmatrix.util.errors import UsageError

CHANNEL = "conda-forge"
_ANACONDA = "https://repo.anaconda.com"
# Each overrides those before it. A place with a variable that is not set is left out.
_PLACES = (
    "/etc/conda",
    "/var/lib/conda",
    "$CONDA_ROOT",
    "$MAMBA_ROOT_PREFIX",
    "$XDG_CONFIG_HOME/conda",
    "~/.config/conda",
    "~/.conda",
    "~/.condarc",
    "~/.mambarc",
    "$CONDA_PREFIX",
    "$CONDARC",
    "$MAMBARC",
)
_KINDS = {
    "channel_alias": str,
    "channels": list,
    "custom_channels": dict,
    "custom_multichannels": dict,
    "default_channels": list,
    "mirrored_channels": dict,
    "proxy_servers": dict,
}


@dataclass(frozen=True)
class CondaSettings:
    """The mirrors of conda-forge in the order to try them, and the proxies by URL scheme.

    `others` has the addresses of other channels by name, and `alias` is where the rest are.
    """

    mirrors: tuple[str, ...] = field(repr=False)
    proxies: dict[str, str] = field(repr=False)
    others: dict[str, list[str]] = field(default_factory=dict, repr=False)
    alias: str = field(default="", repr=False)

    def addresses(self, channel: str) -> list[str]:
        """Return the addresses of a channel other than conda-forge. `defaults` has several."""
        if "://" in channel:
            return [channel.rstrip("/")]
        if channel in self.others:
            return self.others[channel]
        if channel == "defaults" or channel.startswith("pkgs/"):
            names = ["pkgs/main", "pkgs/r"] if channel == "defaults" else [channel]
            return [f"{_ANACONDA}/{name}" for name in names]
        return [f"{self.alias}/{channel}" if self.alias else channel]


def conda_settings() -> CondaSettings:
    """Read conda's and mamba's settings. Maps and lists are merged across files, as conda does."""
    merged: dict[str, Any] = {key: kind() for key, kind in _KINDS.items()}
    for layer in (*map(_read, _files()), _variables()):
        for key, value in layer.items():
            if isinstance(value, dict):
                merged[key] |= value
            else:
                merged[key] = value + merged[key] if isinstance(value, list) else value
    proxies = {s: _text(u) for s, u in merged["proxy_servers"].items() if s in ("http", "https")}
    others = {name: [f"{_text(base)}/{name}"] for name, base in merged["custom_channels"].items()}
    several = {**merged["custom_multichannels"], "defaults": merged["default_channels"]}
    others |= {
        name: list(map(_text, v)) for name, v in several.items() if v and isinstance(v, list)
    }
    return CondaSettings(
        tuple(_mirrors(merged)),
        {scheme: url for scheme, url in proxies.items() if url},
        others,
        _text(merged["channel_alias"]),
    )


def _mirrors(merged: dict[str, Any]) -> list[str]:
    """Return the addresses of conda-forge, from the first setting that names any.

    mamba's `mirrored_channels` comes last: Miniforge sets it for everyone, and conda ignores it.
    """

    def below(base: object) -> list[str]:
        return [f"{_text(base)}/{CHANNEL}"] if base else []

    def listed(value: object) -> list[str]:
        urls = map(_text, value if isinstance(value, list) else [value])
        return [url for url in urls if "://" in url]

    return (
        listed(merged["custom_multichannels"].get(CHANNEL))[:1]
        or below(merged["custom_channels"].get(CHANNEL))
        or [url for url in listed(merged["channels"]) if url.endswith(f"/{CHANNEL}")][:1]
        or below(merged["channel_alias"])
        or listed(merged["mirrored_channels"].get(CHANNEL))
        or [CHANNEL]
    )


def _text(value: object) -> str:
    return os.path.expandvars(str(value or "")).strip().rstrip("/")


def _variables() -> dict[str, Any]:
    alias = os.environ.get("CONDA_CHANNEL_ALIAS") or os.environ.get("MAMBA_CHANNEL_ALIAS")
    channels = os.environ.get("CONDA_CHANNELS", "").split(",")
    return {"channels": channels, **({"channel_alias": alias} if alias else {})}


def _files() -> Iterator[Path]:
    known = dict(os.environ)
    if program := known.get("CONDA_EXE"):
        known.setdefault("CONDA_ROOT", str(Path(program).parent.parent))
    for place in _PLACES:
        first, _, rest = place.partition("/")
        start = known.get(first[1:]) if first.startswith("$") else first or "/"
        if start:
            path = Path(start, rest).expanduser()
            inside = (path / ".condarc", path / "condarc", *sorted(path.glob("condarc.d/*.y*ml")))
            yield from filter(os.path.isfile, (path, *inside))


def _read(path: Path) -> dict[str, Any]:
    import yaml

    try:
        table = yaml.safe_load(path.read_bytes()) or {}
    except OSError:
        return {}
    except yaml.YAMLError as error:
        # Its own message quotes the line, which can hold a password.
        mark = getattr(error, "problem_mark", None)
        where = f" at line {mark.line + 1}" if mark else ""
        raise _broken(path, f"it is not YAML{where}") from None
    if not isinstance(table, dict):
        raise _broken(path, "it is not a map of settings")
    found = {key: table[key] for key in _KINDS if table.get(key)}
    for key, value in found.items():
        if not isinstance(value, _KINDS[key]):
            raise _broken(path, f"{key} is not a {_KINDS[key].__name__}")
    return found


def _broken(path: Path, problem: str) -> UsageError:
    return UsageError(
        f"cannot use {path}: {problem}", "mend it, or name a channel in TORCHMATRIX_CONDA_CHANNEL"
    )
