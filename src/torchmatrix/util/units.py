"""Parse and format sizes and durations as people write them."""

import re

from torchmatrix.util.errors import UsageError

MIB = 1 << 20
GIB = 1 << 30
_SIZE_UNITS = {"": 1, "k": 1 << 10, "m": MIB, "g": GIB, "t": 1 << 40}
_SECONDS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600}
_NUMBER = r"(\d{1,15}(?:\.\d+)?)"


def parse_size(text: str, what: str) -> int:
    """Return the bytes in a size such as '2G', '2g', '2 GiB' or '512MB'.

    Units are binary, as in Docker and Slurm.
    """
    found = re.fullmatch(_NUMBER + r"\s*(?:([kmgt])i?)?b?", text.strip().lower())
    if not found:
        raise UsageError(f"{what}: {text!r} is not a size", "write it like 512M or 2G")
    return int(float(found[1]) * _SIZE_UNITS[found[2] or ""])


def exact_size(size: int) -> str:
    """Return the shortest spelling of a size that parses back to the same number of bytes."""
    for unit, factor in reversed(_SIZE_UNITS.items()):
        if size >= factor and size % factor == 0:
            return f"{size // factor}{unit.upper()}"
    return "0"


def rough_size(size: float) -> str:
    """Return a size for display, rounded to MiB or GiB."""
    if 0 < size < MIB:
        return "under 1 MiB"
    return f"{size / GIB:.1f} GiB" if size >= GIB else f"{size / MIB:.0f} MiB"


def parse_duration(text: str, what: str) -> float:
    """Return the seconds in a duration such as '30', '30s', '5m' or '1h30m'."""
    part = _NUMBER + r"\s*(sec|min|s|m|h)\s*"
    spelled = text.strip().lower()
    if re.fullmatch(_NUMBER, spelled):
        spelled += "s"
    if re.fullmatch(f"(?:{part})+", spelled):
        seconds = sum(float(n) * _SECONDS[unit] for n, unit in re.findall(part, spelled))
        if seconds > 0:
            return seconds
    raise UsageError(f"{what}: {text!r} is not a duration", "write it like 30s, 5m or 1h")


def count(number: int, noun: str) -> str:
    """Return a number with its noun in the singular or plural, as in '1 cell' and '2 cells'."""
    return f"{number} {noun}" if number == 1 else f"{number} {noun}s"
