"""Find the files that ship with the package."""

import functools
import tomllib
from pathlib import Path
from typing import Any

PACKAGE = Path(__file__).resolve().parents[1]
INCELL = PACKAGE / "incell"


def bundled(name: str) -> Path:
    """Return the `matrix` or `images` folder, from an installed wheel or the top of a checkout."""
    in_wheel = PACKAGE / "bundled" / name
    return in_wheel if in_wheel.is_dir() else PACKAGE.parents[1] / name


@functools.cache
def data(name: str) -> dict[str, Any]:
    """Return the parsed content of one of the TOML files in `data/`."""
    return tomllib.loads((PACKAGE / "data" / f"{name}.toml").read_text(encoding="utf-8"))
