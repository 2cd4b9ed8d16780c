"""Read pip's settings, in pip's order of precedence, and uv's default index."""

import configparser
import contextlib
import os
import re
import sys
import tomllib
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import platformdirs

from torchmatrix.util.files import read_text


def pip_settings() -> dict[str, str]:
    """Return the settings that `pip install` would use, by names such as "index-url".

    Environment variables override files.
    """
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}}
    for path in _pip_files():
        parser = configparser.RawConfigParser()
        with contextlib.suppress(configparser.Error):
            parser.read_string(_text_of(path))
        for section in filter(parser.has_section, sections):
            sections[section] |= {_name(key): value for key, value in parser.items(section)}
    variables = {_name(k[4:]): v for k, v in os.environ.items() if k.startswith("PIP_")}
    layers = (*sections.values(), variables)
    return {name: value for layer in layers for name, value in layer.items() if value}


def uv_index_variable() -> str | None:
    """Return the default index from uv's environment variables, which may say NAME=URL."""
    text = os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL")
    named = re.fullmatch(r"([\w.-]+)=(.+)", text or "")
    return _with_login(named[2], named[1]) if named else text


def uv_index_setting() -> str | None:
    """Return the default index from uv's settings files, or None if they name none."""
    user = platformdirs.user_config_path() / "uv/uv.toml"
    for path in (os.environ.get("UV_CONFIG_FILE", ""), user, "/etc/uv/uv.toml"):
        try:
            uv = tomllib.loads(_text_of(Path(path)))
        except ValueError:
            continue
        for entry in uv.get("index", []):
            if entry.get("default") and entry.get("url"):
                return _with_login(entry["url"], entry.get("name", ""))
        if url := uv.get("index-url") or uv.get("pip", {}).get("index-url"):
            return str(url)
    return None


def _text_of(path: Path) -> str:
    """Return the text of a settings file, or an empty string if it is missing or unreadable."""
    is_readable = os.access(path, os.R_OK, effective_ids=True) and not path.is_dir()
    return read_text(path) if is_readable else ""


def _name(key: str) -> str:
    return key.lower().replace("_", "-").removeprefix("--")


def _pip_files() -> Iterator[Path]:
    """Yield the paths of pip's settings files. Each overrides those before it."""
    named = os.environ.get("PIP_CONFIG_FILE")
    if named == os.devnull:
        return
    for folder in (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep):
        yield Path(folder, "pip/pip.conf")
    yield Path("/etc/pip.conf")
    if not (named and Path(named).exists()):
        yield Path("~/.pip/pip.conf").expanduser()
        yield platformdirs.user_config_path() / "pip/pip.conf"
    yield Path(sys.prefix, "pip.conf")
    if named:
        yield Path(named)


def _with_login(url: str, name: str) -> str:
    """Add to a URL the credentials that uv takes from environment variables for a named index."""
    stem = "UV_INDEX_" + re.sub(r"\W", "_", name).upper()
    user, password = (os.environ.get(f"{stem}_{part}", "") for part in ("USERNAME", "PASSWORD"))
    if not (user or password) or "@" in url:
        return url
    return url.replace("://", f"://{quote(user, safe='')}:{quote(password, safe='')}@", 1)
