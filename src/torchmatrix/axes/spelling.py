"""Values as people write them, and AXIS=VALUE, in their one internal spelling."""

import re

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion, Version

from torchmatrix import axes
from torchmatrix.util import resources
from torchmatrix.util.errors import UsageError, suggest
from torchmatrix.util.files import user_path
from torchmatrix.util.units import MIB, exact_size, parse_size

_SMALLEST = {"memory": 16 * MIB, "shm": MIB}
_MOST_DIGITS = 100
_COMMA = re.compile(r"(?<!\\),")
_NIGHTLY_OF = re.compile(r"nightly[-.:@ ]?(20\d\d)-?(\d\d)-?(\d\d)")


def normal_value(axis: str, value: str) -> str:
    """A value in its one internal spelling. One that can never be valid is refused."""
    if axis in axes.SIZES:
        return _normal_size(axis, value)
    if "\0" in value:
        raise UsageError(f"{axis}: a value cannot hold a NUL character")
    if axis == "gpus":
        if not re.fullmatch(r"[0-9]{1,4}", value.strip()):
            raise UsageError(f"gpus: {value!r} is not a whole number")
        return str(int(value))
    if axis in axes.PLACES:
        if not re.fullmatch(r"\w[\w.+-]*", value.strip(), re.ASCII):
            raise UsageError(f"{axis}: {value!r} is not the name of one {axis}", "`sinfo` has them")
        return value.strip()
    if axes.names_path(axis, value):
        # Not resolved: the Python of a virtual environment is a link out of it.
        return str(user_path(value.strip()).absolute())
    if axis == "image":
        return _normal_name(axis, re.sub(r"^docker-daemon:(//)?", "", value.strip()))
    if axes.is_git_axis(axis):
        return _normal_name(axis, value.strip())
    return _normal_version(axis, value) if axes.is_version_axis(axis) else value


def _normal_name(axis: str, name: str) -> str:
    if name.lower() in (axes.NONE, axes.LATEST):
        return name.lower()
    if (
        not re.fullmatch(r"\w[\w./:@+-]*" if axis == "image" else r"\w[\w./@+~^-]*", name)
        or ".." in name
    ):
        what = "the name of an image" if axis == "image" else "a tag, branch or commit"
        raise UsageError(f"{axis}: {name!r} is not {what}")
    return name


def check_numbers(text: str, what: str) -> None:
    """Refuse a version with a number so long that Python may decline to convert it."""
    if re.search(rf"\d{{{_MOST_DIGITS + 1}}}", text):
        raise UsageError(f"{what}: '{text[:40]}...' has a number of over {_MOST_DIGITS} digits")


def _normal_version(axis: str, value: str) -> str:
    check_numbers(value, axis)
    word = value.strip().lower()
    words = axes.WORDS.get(axis, (axes.LATEST, axes.NONE))
    if word in words:
        return word
    if axis == "torch" and (day := _NIGHTLY_OF.fullmatch(word)):
        return f"{axes.NIGHTLY}-{''.join(day.groups())}"
    if axis == "cuda" and (plain := re.fullmatch(r"(\d+\.\d+)\.\d+", word)):
        return plain[1]
    if axis == "cuda" and (cuda := axes.cuda_of_variant(word)):
        return cuda
    if axis == "glibc" and (named := axes.distribution(word)):
        return named["glibc"]
    try:
        if axes.is_specifier(word):
            return str(SpecifierSet(word))
        return str(Version(word.removesuffix(".*")))
    except (InvalidSpecifier, InvalidVersion):
        choices = [*words, *(resources.data("distributions") if axis == "glibc" else ())]
        raise UsageError(
            f"{axis}: {value!r} is not a version or a range such as '>=2.1,<2.6'",
            "if you meant a name, " + suggest(word, choices),
        ) from None


def _normal_size(axis: str, value: str) -> str:
    if axis == "memory" and value.strip().lower() in (axes.NONE, "unlimited"):
        return axes.NONE
    size = parse_size(value, axis)
    if size < _SMALLEST[axis]:
        raise UsageError(
            f"{axis}={value} is below the least that works, {exact_size(_SMALLEST[axis])}",
            "a number with no unit counts bytes; write it like 512M or 2G",
        )
    return exact_size(size)


def parse_assignment(text: str) -> tuple[str, list[str]]:
    """The axis and values of one `AXIS=V1,V2` flag. `torch>=2.1` needs no `=`."""
    found = re.fullmatch(r"([^=<>!~]+)(.+)", text, re.DOTALL)
    if not found or not found[2].startswith(("=", "<", ">", "!=", "~=")):
        raise UsageError(f"{text!r} is not AXIS=VALUE", "for example: -a torch=2.5.1,2.6.0")
    axis, rest = axes.axis_name(found[1]), found[2]
    if not (axes.is_version_axis(axis) and axes.is_specifier(rest) and not rest.startswith("===")):
        rest = rest.removeprefix("=")
    whole = axis.startswith("env.") or axes.is_specifier(rest)
    values = [rest] if whole else [v.strip().replace("\\,", ",") for v in _COMMA.split(rest)]
    for value in values:
        normal_value(axis, value)
    return axis, values


def assignment(axis: str, value: str) -> str:
    """The text that `parse_assignment` reads as this one value."""
    if axes.is_version_axis(axis) and value.startswith("=="):
        return axis + value
    whole = axis.startswith("env.") or axes.is_specifier(value)
    return f"{axis}=" + (value if whole else value.replace(",", "\\,"))
