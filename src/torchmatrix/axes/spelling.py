"""Reading and writing AXIS=VALUE, as flags have it."""

import re
from typing import NamedTuple

from torchmatrix.axes.kinds import is_conda_axis, is_version_axis
from torchmatrix.axes.registry import axis_name, of
from torchmatrix.axes.versions import is_specifier
from torchmatrix.util.errors import UsageError

_COMMA = re.compile(r"(?<!\\),")


class Assignment(NamedTuple):
    """An axis by its canonical name, and its values as they were spelled."""

    axis: str
    values: list[str]


def normal_value(axis: str, value: str) -> str:
    """Return a value in its one internal form. One that can never be valid is refused."""
    if "\0" in value:
        raise UsageError(f"{axis}: a value cannot hold a NUL character")
    return of(axis).parse(value)


def assigned(axis: str, values: list[str]) -> Assignment:
    """Return the assignment of values that need no splitting. An invalid one is refused."""
    axis = axis_name(axis)
    for value in values:
        normal_value(axis, value)
    return Assignment(axis, values)


def parse_assignment(text: str | Assignment) -> Assignment:
    """Return the axis and the values of one `AXIS=V1,V2` flag. `torch>=2.1` needs no `=`."""
    if isinstance(text, Assignment):
        return text
    found = re.fullmatch(r"([^=<>!~]+)(.+)", text, re.DOTALL)
    if not found or not found[2].startswith(("=", "<", ">", "!=", "~=")):
        raise UsageError(f"{text!r} is not AXIS=VALUE", "for example: -a torch=2.5.1,2.6.0")
    axis, rest = axis_name(found[1]), found[2]
    if not (_takes_ranges(axis) and is_specifier(rest) and not rest.startswith("===")):
        rest = rest.removeprefix("=")
    whole = of(axis).takes_one_value or is_specifier(rest)
    values = [rest] if whole else [v.strip().replace("\\,", ",") for v in _COMMA.split(rest)]
    return assigned(axis, values)


def assignment(axis: str, value: str) -> str:
    """Return the text that `parse_assignment` reads as this one value."""
    if _takes_ranges(axis) and value.startswith("=="):
        return axis + value
    whole = of(axis).takes_one_value or is_specifier(value)
    return f"{axis}=" + (value if whole else value.replace(",", "\\,"))


def _takes_ranges(axis: str) -> bool:
    return is_version_axis(axis) or is_conda_axis(axis)
