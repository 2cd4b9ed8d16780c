"""A lock: the exact files of a cell's packages, by name and hash, with no URL."""

import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchmatrix import axes
from torchmatrix.util.digest import digest


def applies(requirement: Requirement, python: str, extra: str = "") -> bool:
    """Whether its marker, if it has one, holds on this Python with this extra."""
    minor = ".".join(python.split(".")[:2])
    environment = {"python_version": minor, "python_full_version": python, "extra": extra}
    return not requirement.marker or requirement.marker.evaluate(environment)


@dataclass(frozen=True)
class Locked:
    """One package. A `project` is the user's own, and its hash is of its snapshot.

    `origin` is its folder on PyTorch's index, if it is from there.
    """

    name: str
    version: str
    file: str
    sha256: str
    size: int = 0
    kind: Literal["wheel", "sdist", "project", "installed"] = "wheel"
    origin: str = ""


@dataclass(frozen=True)
class Lock:
    """`platform` is the N of manylinux_2_N. `late` names packages newer than `as_of`.

    `cuda` is set where it was asked for. `grafts` are the libraries whose files replace those in
    torch's own wheel. A nightly has the commit that it was built at, and the one it was `cut_from`.
    """

    python: str
    platform: int
    packages: tuple[Locked, ...]
    as_of: str | None
    policy: str
    late: tuple[str, ...] = ()
    cuda: str | None = None
    grafts: tuple[str, ...] = ()
    nightly_commit: str | None = None
    cut_from: str | None = None

    def __hash__(self) -> int:
        return hash(self.id)

    @functools.cached_property
    def id(self) -> str:
        """Equal for locks that install the same files on the same Python."""
        return digest(self.python, [(p.file, p.sha256) for p in self.packages])[:12]

    @property
    def python_minor(self) -> str:
        """'3.11' of '3.11.9'."""
        return ".".join(self.python.split(".")[:2])

    def version_of(self, name: str) -> str | None:
        """The locked version of a package."""
        return next((p.version for p in self.packages if p.name == name), None)

    def package(self, name: str) -> Locked | None:
        """One of its packages."""
        return next((p for p in self.packages if p.name == name), None)

    def values(self, wanted: Iterable[str]) -> dict[str, str]:
        """What it says of some axes. It says nothing of libraries that are built into torch."""
        runtime = self.nvidia("cuda-runtime")
        known = {
            "python": self.python,
            "cuda": self.cuda or (runtime and ".".join(runtime.version.split(".")[:2])),
            **{axis: w.version if (w := self.nvidia(axis)) else None for axis in axes.LIBRARIES},
        }
        found = {
            a: known[a] if a in known else self.version_of(a.removeprefix("pkg.")) for a in wanted
        }
        return {axis: value for axis, value in found.items() if isinstance(value, str)}

    def unmet(self, requirements: Iterable[str]) -> Iterator[tuple[Requirement, str | None]]:
        """Those that apply on its Python and that it does not satisfy, with the version it has."""
        for requirement in map(Requirement, requirements):
            version = self.version_of(canonicalize_name(requirement.name))
            met = version and requirement.specifier.contains(version, prereleases=True)
            if applies(requirement, self.python) and not met:
                yield requirement, version

    def nvidia(self, library: str) -> Locked | None:
        """The wheel of 'cudnn', 'nccl' or 'cuda-runtime', whichever CUDA it is for."""
        pattern = re.compile(rf"nvidia-{library}(-cu\d+)?")
        return next((p for p in self.packages if pattern.fullmatch(p.name)), None)

    def checked(self) -> "Lock":
        """Itself, if it is fit to install. A lock from a file has names that become paths."""
        Version(self.python)
        for package in self.packages:
            canonicalize_name(package.name, validate=True)
            Version(package.version)
            if not re.fullmatch(r"[0-9a-f]*", package.sha256) or not isinstance(package.size, int):
                raise ValueError(f"bad entry for {package.name}")
            if package.kind == "installed" or not re.fullmatch(
                r"((nightly/)?\w+)?", package.origin
            ):
                raise ValueError(f"{package.name} cannot be installed from it")
        if set(self.grafts) - axes.LIBRARIES.keys():
            raise ValueError("bad grafts")
        return dataclasses.replace(self, platform=int(self.platform))

    def to_json(self) -> dict[str, Any]:
        """The stored and printed form."""
        packages = [dict(vars(package)) for package in self.packages]
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {
            "id": self.id,
            **fields,
            "packages": packages,
            "late": list(self.late),
            "grafts": list(self.grafts),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Lock":
        """The inverse of `to_json`."""
        packages = tuple(Locked(**package) for package in data["packages"])
        lists = {key: tuple(data.get(key, ())) for key in ("late", "grafts")}
        fields: dict[str, Any] = {**data, **lists, "packages": packages}
        return cls(**{f.name: fields[f.name] for f in dataclasses.fields(cls) if f.name in fields})
