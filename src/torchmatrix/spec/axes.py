"""The names of the axes and the spelling of their values."""

import re
from collections.abc import Iterable, Mapping

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from torchmatrix import resources
from torchmatrix.errors import UsageError, suggest
from torchmatrix.units import MIB, exact_size, parse_size

NONE = "none"
LATEST = "latest"
BUNDLED = "bundled"
HOST = "host"

LIBRARIES = {"cudnn": "cuDNN", "nccl": "NCCL"}
SIZES = ("memory", "shm")
FAMILIES = ("pkg", "env", "param")
_WORDS = {
    "torch": (LATEST, NONE),
    "cudnn": (LATEST, BUNDLED),
    "nccl": (LATEST, BUNDLED),
    "python": (LATEST,),
    "glibc": (LATEST, HOST),
}
_PLAIN = (*_WORDS, *SIZES)
_ALIASES = {"pytorch": "torch", "pkg.torch": "torch", "pkg.pytorch": "torch"}
_UNSUPPORTED = ("cuda", "apex", "git", "image", "gpus")
_SMALLEST = {"memory": 16 * MIB, "shm": MIB}
_ORDER = ("torch", "cuda", "cudnn", "nccl", "apex", "python", "pkg", "glibc", *SIZES, "env")
_COMMA = re.compile(r"(?<!\\),")
VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def axis_name(spelled: str) -> str:
    """The canonical name of an axis. An unknown one is never taken for a package."""
    family, dot, member = spelled.strip().partition(".")
    family = family.lower()
    if family in _UNSUPPORTED:
        raise UsageError(f"this version has no {family!r} axis", suggest("", _valid_names()))
    if family == "pkg" and member:
        name = f"pkg.{package_name(member)}"
        return _ALIASES.get(name, name)
    if family in FAMILIES and member:
        if not VARIABLE.fullmatch(member):
            raise UsageError(f"{spelled!r}: use only letters, digits and _ in the name")
        return f"{family}.{member}"
    name = _ALIASES.get(family, family)
    if name in _PLAIN and not dot:
        return name
    tip = suggest(spelled, _valid_names())
    if not dot and name not in FAMILIES and tip.startswith("choose"):
        tip = f"for a package write pkg.{name}; otherwise {tip}"
    raise UsageError(f"unknown axis {spelled!r}", tip)


def _valid_names() -> list[str]:
    return [*_PLAIN, *(f"{family}.NAME" for family in FAMILIES)]


def package_name(spelled: str) -> str:
    """The canonical name of a package that may be taken from the index."""
    try:
        name = canonicalize_name(spelled, validate=True)
    except InvalidName:
        raise UsageError(f"{spelled!r} is not a package name") from None
    if name == "apex":
        raise UsageError(
            "the package 'apex' on the index is not NVIDIA's Apex", "give the path of a checkout"
        )
    return name


def is_version_axis(axis: str) -> bool:
    """Whether its values are versions rather than conditions of the run."""
    return axis in _WORDS or axis.startswith("pkg.")


def is_specifier(value: str) -> bool:
    """Whether a value starts with a comparison operator."""
    return value.lstrip().startswith(("<", ">", "==", "!=", "~="))


def distribution(value: str) -> Mapping[str, str] | None:
    """The glibc and title of a distribution, if the value names one."""
    return resources.data("distributions").get(re.sub(r"[\s:_-]", "", value.lower()))


def members(cell: Mapping[str, str], family: str) -> dict[str, str]:
    """The values of `family.NAME` axes, by NAME."""
    prefix = f"{family}."
    return {axis[len(prefix) :]: value for axis, value in cell.items() if axis.startswith(prefix)}


def ordered(axes: Iterable[str]) -> list[str]:
    """Axes in the order in which reports show them."""
    rank = {name: position for position, name in enumerate(_ORDER)}
    return sorted(axes, key=lambda axis: (rank.get(axis.partition(".")[0], len(rank)), axis))


def normal_value(axis: str, value: str) -> str:
    """A value in its one internal spelling. One that can never be valid is refused."""
    if axis in SIZES:
        return _normal_size(axis, value)
    if not is_version_axis(axis):
        if "\0" in value:
            raise UsageError(f"{axis}: a value cannot hold a NUL character")
        return value
    word = value.strip().lower()
    words = _WORDS.get(axis, (LATEST, NONE))
    if word in words:
        return word
    if axis == "glibc" and (named := distribution(word)):
        return named["glibc"]
    try:
        if is_specifier(word):
            return str(SpecifierSet(word))
        return str(Version(word.removesuffix(".*")))
    except (InvalidSpecifier, InvalidVersion):
        choices = [*words, *(resources.data("distributions") if axis == "glibc" else ())]
        raise UsageError(
            f"{axis}: {value!r} is not a version or a range such as '>=2.1,<2.6'",
            "if you meant a name, " + suggest(word, choices),
        ) from None


def _normal_size(axis: str, value: str) -> str:
    if axis == "memory" and value.strip().lower() in (NONE, "unlimited"):
        return NONE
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
    axis, rest = axis_name(found[1]), found[2]
    if not (is_version_axis(axis) and is_specifier(rest) and not rest.startswith("===")):
        rest = rest.removeprefix("=")
    whole = axis.startswith("env.") or is_specifier(rest)
    values = [rest] if whole else [v.strip().replace("\\,", ",") for v in _COMMA.split(rest)]
    for value in values:
        normal_value(axis, value)
    return axis, values


def assignment(axis: str, value: str) -> str:
    """The text that `parse_assignment` reads as this one value."""
    whole = axis.startswith("env.") or is_specifier(value)
    return f"{axis}=" + (value if whole else value.replace(",", "\\,"))


def label(cell: Mapping[str, str]) -> str:
    """A cell in words, as its definition spells it."""
    return ", ".join(f"{axis}={value}" for axis, value in cell.items()) or "default"
