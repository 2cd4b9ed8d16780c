"""The names of the axes and the spelling of their values."""

import functools
import re
from collections.abc import Iterable, Mapping

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from torchmatrix import resources
from torchmatrix.errors import UsageError, suggest
from torchmatrix.reading.files import user_path
from torchmatrix.units import MIB, exact_size, parse_size

NONE = "none"
LATEST = "latest"
BUNDLED = "bundled"
HOST = "host"
CPU = "cpu"
DEFAULT = "default"
NIGHTLY = "nightly"
OWN = "own"

LIBRARIES = {"cudnn": "cuDNN", "nccl": "NCCL"}
SIZES = ("memory", "shm")
PLACES = ("partition", "node")
FAMILIES = ("pkg", "git", "env", "param")
_WORDS = {
    "torch": (LATEST, NIGHTLY, OWN, NONE),
    "cuda": (LATEST, DEFAULT, CPU),
    "cudnn": (LATEST, BUNDLED),
    "nccl": (LATEST, BUNDLED),
    "python": (LATEST,),
    "glibc": (LATEST, HOST),
}
_PLAIN = (*_WORDS, "apex", "image", "gpus", *SIZES, *PLACES)
_ALIASES = {"pytorch": "torch", "pkg.torch": "torch", "pkg.pytorch": "torch", "git.apex": "apex"}
_SMALLEST = {"memory": 16 * MIB, "shm": MIB}
_ORDER = (
    "torch",
    "cuda",
    "cudnn",
    "nccl",
    "apex",
    "git",
    "python",
    "pkg",
    "glibc",
    "image",
    *PLACES,
    "gpus",
    *SIZES,
    "env",
)
_COMMA = re.compile(r"(?<!\\),")
_VARIANT = re.compile(r"cu(\d\d?)(\d)")
_NIGHTLY_OF = re.compile(r"nightly[-.:@ ]?(20\d\d)-?(\d\d)-?(\d\d)")
VARIABLE = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def axis_name(spelled: str) -> str:
    """The canonical name of an axis. An unknown one is never taken for a package."""
    family, dot, member = spelled.strip().partition(".")
    family = family.lower()
    if family == "git" and re.fullmatch(r"[A-Za-z][\w-]*", member, re.ASCII):
        name = f"git.{canonicalize_name(member)}"
        return _ALIASES.get(name, name)
    if family == "pkg" and member:
        name = f"pkg.{package_name(member)}"
        return _ALIASES.get(name, name)
    if family in FAMILIES and member:
        if family == "git" or not VARIABLE.fullmatch(member):
            raise UsageError(f"{spelled!r}: use only letters, digits and _ in the name")
        if family == "env" and member == "CUDA_VISIBLE_DEVICES":
            raise UsageError(
                "CUDA_VISIBLE_DEVICES cannot be set in a cell, where it names the trial's own GPUs",
                "use the gpus axis, or set it in your shell to narrow the choice",
            )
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
            "the package 'apex' on the index is not NVIDIA's Apex", "use the apex axis"
        )
    return name


def is_version_axis(axis: str) -> bool:
    """Whether its values are versions rather than conditions of the run."""
    return axis in _WORDS or axis.startswith("pkg.")


def is_git_axis(axis: str) -> bool:
    """Whether its values are the tags, branches and commits of a repository."""
    return axis == "apex" or axis.startswith("git.")


def is_software(axis: str) -> bool:
    """Whether it decides what is in a cell, rather than the conditions of the run."""
    return is_version_axis(axis) or is_git_axis(axis) or axis == "image"


def is_path(value: str | None) -> bool:
    """Whether a value of the python axis names an existing environment."""
    return "/" in (value or "")


def is_image_path(value: str) -> bool:
    """Whether a value of the image axis names a SIF file or a sandbox folder."""
    name = value.strip()
    return name.startswith(("/", "./", "../", "~/")) or (name.endswith(".sif") and ":/" not in name)


def names_path(axis: str, value: str) -> bool:
    """Whether a value is a place on this machine."""
    return (axis == "python" and is_path(value)) or (axis == "image" and is_image_path(value))


def cuda_of_variant(variant: str | None) -> str | None:
    """'12.4' of 'cu124', and 'cpu' of 'cpu'."""
    found = _VARIANT.fullmatch(variant or "")
    return f"{found[1]}.{found[2]}" if found else CPU if variant == CPU else None


def variant_of_cuda(cuda: str) -> str:
    """The inverse of `cuda_of_variant`."""
    return cuda if cuda == CPU else "cu" + cuda.replace(".", "")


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
    return sorted(axes, key=_rank)


@functools.cache
def _rank(axis: str) -> tuple[int, str]:
    family = axis.partition(".")[0]
    return _ORDER.index(family) if family in _ORDER else len(_ORDER), axis


def normal_value(axis: str, value: str) -> str:
    """A value in its one internal spelling. One that can never be valid is refused."""
    if axis in SIZES:
        return _normal_size(axis, value)
    if "\0" in value:
        raise UsageError(f"{axis}: a value cannot hold a NUL character")
    if axis == "gpus":
        if not re.fullmatch(r"[0-9]{1,4}", value.strip()):
            raise UsageError(f"gpus: {value!r} is not a whole number")
        return str(int(value))
    if axis in PLACES:
        if not re.fullmatch(r"\w[\w.+-]*", value.strip(), re.ASCII):
            raise UsageError(f"{axis}: {value!r} is not the name of one {axis}", "`sinfo` has them")
        return value.strip()
    if names_path(axis, value):
        # Not resolved: the Python of a virtual environment is a link out of it.
        return str(user_path(value.strip()).absolute())
    if axis == "image":
        return _normal_name(axis, re.sub(r"^docker-daemon:(//)?", "", value.strip()))
    if is_git_axis(axis):
        return _normal_name(axis, value.strip())
    return _normal_version(axis, value) if is_version_axis(axis) else value


def _normal_name(axis: str, name: str) -> str:
    if name.lower() in (NONE, LATEST):
        return name.lower()
    if (
        not re.fullmatch(r"\w[\w./:@+-]*" if axis == "image" else r"\w[\w./@+~^-]*", name)
        or ".." in name
    ):
        what = "the name of an image" if axis == "image" else "a tag, branch or commit"
        raise UsageError(f"{axis}: {name!r} is not {what}")
    return name


def _normal_version(axis: str, value: str) -> str:
    word = value.strip().lower()
    words = _WORDS.get(axis, (LATEST, NONE))
    if word in words:
        return word
    if axis == "torch" and (day := _NIGHTLY_OF.fullmatch(word)):
        return f"{NIGHTLY}-{''.join(day.groups())}"
    if axis == "cuda" and (plain := re.fullmatch(r"(\d+\.\d+)\.\d+", word)):
        return plain[1]
    if axis == "cuda" and (cuda := cuda_of_variant(word)):
        return cuda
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
    if is_version_axis(axis) and value.startswith("=="):
        return axis + value
    whole = axis.startswith("env.") or is_specifier(value)
    return f"{axis}=" + (value if whole else value.replace(",", "\\,"))


def label(cell: Mapping[str, str]) -> str:
    """A cell in words, as its definition spells it."""
    return (
        ", ".join(
            f"{axis}={value.removeprefix('==') if is_version_axis(axis) else value}"
            for axis, value in cell.items()
        )
        or "default"
    )
