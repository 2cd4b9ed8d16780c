"""Reading pytest's configuration, and the plug-ins that it calls for."""

import configparser
import contextlib
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from torchmatrix.analysis.starter.sources import text_of
from torchmatrix.util import resources

# The files are in the order in which pytest looks for them.
_SECTIONS = {
    "pytest.toml": "pytest",
    ".pytest.toml": "pytest",
    "pytest.ini": "pytest",
    ".pytest.ini": "pytest",
    "pyproject.toml": "pytest",
    "tox.ini": "pytest",
    "setup.cfg": "tool:pytest",
}


def read_settings(folder: Path) -> dict[str, list[str]]:
    """Return the words of each key of the configuration that pytest would use."""
    for name, section in _SECTIONS.items():
        with contextlib.suppress(ValueError, KeyError, AttributeError, configparser.Error):
            table = _table(name, text_of(folder / name), section)
            return {key: _words(value) for key, value in table.items()}
    return {}


def _table(name: str, text: str, section: str) -> Mapping[str, Any]:
    if name.endswith(".toml"):
        document = tomllib.loads(text)
        table = (document["tool"] if name == "pyproject.toml" else document)[section]
        return dict(table.get("ini_options", table))
    parser = configparser.ConfigParser(interpolation=None, strict=False)
    parser.read_string(text)
    return parser[section]


def _words(value: object) -> list[str]:
    return " ".join(map(str, value if isinstance(value, list) else [value])).split()


def plugins(settings: Mapping[str, Sequence[str]], tests: Sequence[str]) -> Iterator[str]:
    """Yield a requirement for each plug-in that the settings or the texts of the tests use."""
    yield from settings.get("required_plugins", ())
    options = [word.partition("=")[0] for word in settings.get("addopts", ())]
    for name, signs in resources.data("starter")["plugins"].items():
        words = {"options": options, "keys": list(settings)}
        if any(
            re.fullmatch(signs[kind], word, re.IGNORECASE if kind == "keys" else 0)
            for kind in signs.keys() & words.keys()
            for word in words[kind]
        ) or ("code" in signs and any(re.search(signs["code"], text) for text in tests)):
            yield name
