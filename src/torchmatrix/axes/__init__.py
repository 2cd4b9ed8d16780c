"""The axes: their names and order, and the kinds of value that each has."""

import functools
import re
from collections.abc import Iterable, Mapping

from packaging.utils import InvalidName, canonicalize_name

from torchmatrix.util import resources
from torchmatrix.util.errors import UsageError, suggest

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
# The values that are no versions.
WORDS = {
    "torch": (LATEST, NIGHTLY, OWN, NONE),
    "cuda": (LATEST, DEFAULT, CPU),
    "cudnn": (LATEST, BUNDLED),
    "nccl": (LATEST, BUNDLED),
    "python": (LATEST,),
    "glibc": (LATEST, HOST),
}
_PLAIN = (*WORDS, "apex", "image", "gpus", *SIZES, *PLACES)
_ALIASES = {"pytorch": "torch", "pkg.torch": "torch", "pkg.pytorch": "torch", "git.apex": "apex"}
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
_VARIANT = re.compile(r"cu(\d\d?)(\d)")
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
    return axis in WORDS or axis.startswith("pkg.")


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


def label(cell: Mapping[str, str]) -> str:
    """A cell in words, as its definition spells it."""
    return (
        ", ".join(
            f"{axis}={value.removeprefix('==') if is_version_axis(axis) else value}"
            for axis, value in cell.items()
        )
        or "default"
    )
