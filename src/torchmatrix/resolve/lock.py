"""A lock: the exact files of a cell's packages, by name and hash, with no URL."""

import dataclasses
import functools
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from packaging.utils import canonicalize_name
from packaging.version import Version

from torchmatrix.digest import digest


@dataclass(frozen=True)
class Locked:
    """One package. A `project` is the user's own, and its hash is of its snapshot."""

    name: str
    version: str
    file: str
    sha256: str
    size: int = 0
    kind: Literal["wheel", "sdist", "project"] = "wheel"


@dataclass(frozen=True)
class Lock:
    """`platform` is the N of manylinux_2_N. `late` names packages newer than `as_of`."""

    python: str
    platform: int
    packages: tuple[Locked, ...]
    as_of: str
    policy: str
    late: tuple[str, ...] = ()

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
        return dataclasses.replace(self, platform=int(self.platform))

    def to_json(self) -> dict[str, Any]:
        """The stored and printed form."""
        packages = [dict(vars(package)) for package in self.packages]
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        return {"id": self.id, **fields, "packages": packages, "late": list(self.late)}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Lock":
        """The inverse of `to_json`."""
        packages = tuple(Locked(**package) for package in data["packages"])
        late = tuple(data["late"])
        return cls(data["python"], data["platform"], packages, data["as_of"], data["policy"], late)
