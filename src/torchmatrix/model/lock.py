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
    """Return whether a requirement's marker, if it has one, holds on this Python and extra."""
    minor = ".".join(python.split(".")[:2])
    environment = {"python_version": minor, "python_full_version": python, "extra": extra}
    return not requirement.marker or requirement.marker.evaluate(environment)


@dataclass(frozen=True)
class Locked:
    """One package of a lock, with the exact file that it is installed from.

    A package of kind `project` is the user's own, and its hash is that of its snapshot. `origin` is
    the package's folder on PyTorch's index, if it comes from there.
    """

    name: str
    version: str
    file: str
    sha256: str
    size: int = 0
    kind: Literal["wheel", "sdist", "project", "installed"] = "wheel"
    origin: str = ""


@dataclass(frozen=True)
class CondaLocked:
    """One conda package of a lock.

    `provides` is the Python package that it installs, if any. `for_tools` says that it is there
    only for the shell tools that every cell has.
    """

    name: str
    version: str
    build: str
    sha256: str
    channel: str
    provides: str | None = None
    for_tools: bool = False

    @property
    def spec(self) -> str:
        """Return the match spec of exactly this build."""
        return f"{self.name} =={self.version} {self.build}"


@dataclass(frozen=True)
class Lock:
    """The Python version and the exact package files that a cell is installed from.

    `platform` is the N of manylinux_2_N. `late` names the packages that are newer than `as_of`.
    `cuda` is set only if a CUDA version was asked for. `grafts` are the libraries whose files
    replace those in torch's own wheel. For a nightly, `nightly_commit` is the commit that it was
    built at, and `cut_from` is the commit of main that it was cut from. `conda` has the
    whole conda environment of a cell that asks for conda packages.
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
    conda: tuple[CondaLocked, ...] = ()

    def __hash__(self) -> int:
        return hash(self.id)

    @functools.cached_property
    def id(self) -> str:
        """Return an id that is equal for locks that install the same files on the same Python."""
        files = [(p.file, p.sha256) for p in self.packages]
        return digest(self.python, files + [(p.spec, p.sha256) for p in self.conda])[:12]

    @property
    def python_minor(self) -> str:
        """Return the Python version without its patch number, such as '3.11' for '3.11.9'."""
        return ".".join(self.python.split(".")[:2])

    def version_of(self, name: str) -> str | None:
        """Return the locked version of a package, or None if the lock does not have it."""
        from_conda = (p.version for p in self.conda if p.provides == name)
        return next((p.version for p in self.packages if p.name == name), next(from_conda, None))

    def package(self, name: str) -> Locked | None:
        """Return the package with this name, or None if the lock does not have it."""
        return next((p for p in self.packages if p.name == name), None)

    def values(self, wanted: Iterable[str]) -> dict[str, str]:
        """Return the version that the lock gives each wanted axis, if it gives one.

        A lock says nothing of libraries that are built into torch.
        """
        runtime = self.nvidia("cuda-runtime")
        known = {
            "python": self.python,
            "cuda": self.cuda or (runtime and ".".join(runtime.version.split(".")[:2])),
            **{f"conda.{package.name}": package.version for package in self.conda},
            **{axis: w.version if (w := self.nvidia(axis)) else None for axis in axes.LIBRARIES},
        }
        found = {
            a: known[a] if a in known else self.version_of(a.removeprefix("pkg.")) for a in wanted
        }
        return {axis: value for axis, value in found.items() if isinstance(value, str)}

    def unmet(self, requirements: Iterable[str]) -> Iterator[tuple[Requirement, str | None]]:
        """Yield each requirement that the lock does not satisfy, with the version that it has.

        Requirements that do not apply on the lock's Python are skipped.
        """
        for requirement in map(Requirement, requirements):
            version = self.version_of(canonicalize_name(requirement.name))
            met = version and requirement.specifier.contains(version, prereleases=True)
            if applies(requirement, self.python) and not met:
                yield requirement, version

    def nvidia(self, library: str) -> Locked | None:
        """Return the wheel of 'cudnn', 'nccl' or 'cuda-runtime', whichever CUDA it is for."""
        pattern = re.compile(rf"nvidia-{library}(-cu\d+)?")
        return next((p for p in self.packages if pattern.fullmatch(p.name)), None)

    def checked(self) -> "Lock":
        """Return the lock if it is fit to install, and raise ValueError if it is not.

        A lock from a file needs this check, because its names become paths.
        """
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
        """Return the lock in the form in which it is stored and printed."""
        packages = [dict(vars(package)) for package in self.packages]
        fields = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        conda = [dict(vars(package)) for package in fields.pop("conda")]
        return {
            "id": self.id,
            **fields,
            **({"conda": conda} if conda else {}),
            "packages": packages,
            "late": list(self.late),
            "grafts": list(self.grafts),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Lock":
        """Build a lock from the data that `to_json` returns."""
        packages = tuple(Locked(**package) for package in data["packages"])
        lists = {key: tuple(data.get(key, ())) for key in ("late", "grafts")}
        fields: dict[str, Any] = {**data, **lists, "packages": packages}
        fields["conda"] = tuple(CondaLocked(**package) for package in data.get("conda", ()))
        return cls(**{f.name: fields[f.name] for f in dataclasses.fields(cls) if f.name in fields})
