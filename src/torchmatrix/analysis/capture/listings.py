"""Reading the packages in pip freeze, pip list, conda list and environment.yml."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from packaging.markers import UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchmatrix import axes
from torchmatrix.analysis.capture.facts import Fact, Weight
from torchmatrix.model.lock import applies

_NAME = r"(?P<name>[A-Za-z_][\w.-]*)"
_VERSION = r"v?(?P<version>\d+(?:\.\d+)+[\w.+!]*)"
_PIP = [
    re.compile(rf"{_NAME}(?:\[[\w,-]+\])? ?===? ?{_VERSION}(?: *[;#\\].*)?"),
    re.compile(rf"{_NAME} \({_VERSION}(?:, .*)?\)"),
    re.compile(rf"{_NAME}\s+{_VERSION}(?:\s+(?:pypi_0\s+pypi|<pip>|/\S+|[A-Z]:\\\S+|\d))?"),
]
_CONDA = [
    re.compile(
        rf"{_NAME}\s+{_VERSION}\s+(?P<build>[\w.]*[\d_][\w.]*|cuda|cpu)(?:\s+\[\w+\])?(?:\s+[\w/.:-]+)?"
    ),
    re.compile(rf"(?:[\w-]+::)?{_NAME} ?= ?{_VERSION}(?:=(?P<build>[\w.]+))?(?: +#.*)?"),
]
_WHEEL = re.compile(
    rf"(?:^|/)(?P<name>\w+)-{_VERSION}(?:-\d\w*)?-(?:cp3(?P<minor>\d+)|py\d)[\w.-]*\.whl"
)
_APEX = re.compile(r"git\+\S+@(?P<commit>[0-9a-f]{7,40})\b")
_ASKS_FOR_SOMETHING = re.compile(
    r"--?[a-z][\w-]*([ =].*)?"  # an option, such as -e or --index-url
    rf"|{_NAME}(\[.*\])?(\s*(@|[<>=!~]=|[<>])\s*\S.*|\s+\d\S*)"
    r"|[a-z][\w.-]*(\[.*\])?(\s*[;#].*)?"
    r"|(\w+\+)?\w+://\S+|\.{0,2}/\S+"
)
_NOT_ON_PIP = ("cuda", "cudnn", "nccl", "gcc", "glibc", "ubuntu", "centos", "debian", "magma")
_CONDA_TORCH = ("pytorch", "pytorch-nightly", "pytorch-cpu")


@dataclass(frozen=True)
class Row:
    """One package of a listing. `build` is conda's build string, or None for a package from pip."""

    name: str
    version: str
    source: str
    build: str | None = None
    python: str | None = None


def rows(lines: Sequence[str]) -> Iterator[Row]:
    """Yield a row for every line that names one package at one version."""
    for number, whole in enumerate(lines, 1):
        line = re.sub(r"^(- +|\[(pip3?|conda|uv)\] +)", "", whole.strip())
        if len(line) > 500 or line.startswith("#"):
            continue
        source = f"line {number}"
        if (commit := _APEX.search(line)) and re.search(r"^apex @|egg=apex\b", line):
            yield Row("apex", commit["commit"], f"the git URL on {source}")
        elif wheel := _WHEEL.search(unquote(line)):
            python = wheel["minor"] and "abi3" not in line and f"3.{wheel['minor']}"
            name = canonicalize_name(wheel["name"])
            yield Row(
                name, wheel["version"], f"the wheel's name on {source}", python=python or None
            )
        elif found := next(filter(None, (p.fullmatch(line) for p in (*_PIP, *_CONDA))), None):
            conda = found.re in _CONDA
            build = (found["build"] or "") if conda else None
            by = f"the {'conda' if conda else 'pip'} package on {source}"
            # Variables, and prose such as "- CUDA 11.3", look like rows too.
            prose = not conda and found["name"].lower() in _NOT_ON_PIP
            if not prose and not re.fullmatch(r"[A-Z]+(_[A-Z]+)+", found["name"]):
                yield Row(canonicalize_name(found["name"]), found["version"], by, build)


def applying(lines: Sequence[str], python: str) -> list[str]:
    """Return the lines, with those blanked whose marker does not hold on that Python here."""

    def holds(line: str) -> bool:
        try:
            return applies(Requirement(re.sub(r"\s+(#|\\|--hash).*", "", line)), python)
        except (InvalidRequirement, UndefinedEnvironmentName):
            return True

    return [line if ";" not in line or holds(line) else "" for line in lines]


def unread(lines: Sequence[str]) -> Iterator[str]:
    """Yield the lines that ask for something else than a version of a package from an index."""
    for line in map(str.strip, lines):
        found = _ASKS_FOR_SOMETHING.fullmatch(line)
        if not found or line.startswith("--hash") or (found["name"] or "").lower() in _NOT_ON_PIP:
            continue
        row = next(rows([line]), None)
        if not row or (row.name != "apex" and _WHEEL.search(unquote(line))):
            yield line


def facts(listed: Sequence[Row]) -> Iterator[Fact]:
    """Yield the facts that a list of packages implies.

    Which cuDNN and NCCL count depends on whether torch came from pip or from conda.
    """
    conda = {row.name: row for row in listed if row.build is not None}
    conda_torch = next((conda[name] for name in _CONDA_TORCH if name in conda), None)
    for row in listed:
        weight = Weight.LISTED if row.build is None else Weight.CONDA
        name = "torch" if row.name in _CONDA_TORCH else row.name.replace("nvidia-apex", "apex")
        if name in ("torch", "numpy", "apex", "python"):
            heavier = name == "apex" and "." not in row.version
            yield Fact(name, row.version, row.source, Weight.LOADED if heavier else weight)
        if name == "torch":
            if cuda := axes.cuda_of_variant(row.version.partition("+")[2]):
                yield Fact("cuda", cuda, row.source, Weight.LOADED)
            if row.python:
                yield Fact("python", row.python, row.source, Weight.CONDA)
        if wheel := re.fullmatch(r"nvidia-(cudnn|nccl|cuda-runtime)(-cu\d+)?", row.name):
            # Beside a torch from conda they are left over.
            weight = Weight.BESIDE if conda_torch else Weight.LISTED
            yield Fact(wheel[1].removesuffix("-runtime"), row.version, row.source, weight)
    if conda_torch:
        yield from _conda_facts(conda_torch, conda)


def _conda_facts(torch: Row, conda: dict[str, Row]) -> Iterator[Fact]:
    """Yield the facts that follow from a conda torch's build string and the packages beside it.

    PyTorch's own conda builds contain cuDNN and NCCL. Other builds link those in the list.
    """
    build, source = torch.build or "", f"torch's build string, in {torch.source}"
    if found := re.search(r"cuda(\d+\.\d+|\d+)", build):
        cuda = found[1] if "." in found[1] else axes.cuda_of_variant(f"cu{found[1]}")
        yield from [Fact("cuda", cuda, source, Weight.CONDA)] if cuda else []
    elif "cpu" in build:
        yield Fact("cuda", axes.CPU, source, Weight.CONDA)
    if found := re.search(r"py3\.?(\d+)", build):
        yield Fact("python", f"3.{found[1]}", source, Weight.IMPLIED)
    if inside := re.search(r"cudnn(\d+\.\d+(\.\d+)?)", build):
        yield Fact("cudnn", inside[1], source, Weight.CONDA)
    linked = bool(re.match(r"(cuda|gpu_cuda)\d+", build))
    for name in axes.LIBRARIES.keys() & conda.keys():
        yield Fact(
            name, conda[name].version, conda[name].source, Weight.CONDA if linked else Weight.BESIDE
        )
    for name in ("pytorch-cuda", "cuda-version", "cudatoolkit"):
        if name in conda:
            yield Fact("cuda", conda[name].version, conda[name].source, Weight.IMPLIED)
            break


def pins(listed: Sequence[Row]) -> dict[str, str]:
    """Return the version of each package that pip could install again.

    torch, NumPy, Apex and Python are left out, since they are part of the stack. If pip and conda
    both list a package, pip's version is taken.
    """
    wanted = (row for row in listed if row.build is None or re.match(r"py|cp3", row.build))
    ordered = sorted(wanted, key=lambda row: row.build is None)
    own = (*_CONDA_TORCH, "torch", "numpy", "apex", "python")
    return dict(sorted({row.name: row.version for row in ordered if row.name not in own}.items()))
