"""Choose another cuDNN or NCCL than the one that a torch release comes with."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from packaging.version import Version

from torchmatrix import axes
from torchmatrix.environments.resolve import versions, wheels
from torchmatrix.environments.sources import Sources
from torchmatrix.environments.sources.index import Release
from torchmatrix.model.lock import Lock
from torchmatrix.util.errors import Incompatible

NOT_SWAPPABLE = "not-swappable"


@dataclass(frozen=True)
class Swap:
    """A release of cuDNN or NCCL that replaces torch's own.

    `grafted` says that the library is inside torch's wheel, where its files have to be replaced.
    """

    axis: str
    name: str
    release: Release
    grafted: bool


def swaps(sources: Sources, values: Mapping[str, str], lock: Lock) -> Iterator[Swap]:
    """Yield the library swaps that the axis values ask of a lock.

    A swap that cannot apply raises Incompatible, because uv would silently ignore it.
    """
    for axis, title in axes.LIBRARIES.items():
        pattern = values.get(axis, axes.BUNDLED)
        if pattern == axes.BUNDLED:
            continue
        bundled = lock.nvidia(axis)
        name = bundled.name if bundled else _graft(sources, axis, lock)
        releases = sources.index.releases(name)
        found = versions.select_releases(pattern, {v: r for v, r in releases.items() if v.major})
        if not found:
            reason = f"torch {lock.version_of('torch')} uses {name}, which has no release {pattern}"
            raise Incompatible(NOT_SWAPPABLE, reason)
        wheels.check_glibc(title, releases[found[-1]], Version(lock.python), lock.platform)
        yield Swap(axis, name, releases[found[-1]], grafted=not bundled)


def _graft(sources: Sources, axis: str, lock: Lock) -> str:
    title, torch = axes.LIBRARIES[axis], lock.package("torch")
    if not torch:
        raise Incompatible(NOT_SWAPPABLE, f"without torch there is no {title} to swap")
    summary = sources.wheel_files.summary(sources.index_of(torch.origin), torch.file)
    if summary.cuda and any(re.match(rf"lib{axis}\.so", name) for name in summary.libraries):
        return f"nvidia-{axis}-cu{Version(summary.cuda).major}"
    if lock.cuda == axes.CPU:
        raise Incompatible(NOT_SWAPPABLE, f"a CPU build of torch has no {title} to swap")
    reason = f"torch {torch.version} has {title} built in, linked statically: it cannot be swapped"
    raise Incompatible(NOT_SWAPPABLE, reason)
