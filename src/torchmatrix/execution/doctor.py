"""Check everything that a run depends on."""

import contextlib
import dataclasses
import os
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from torchmatrix.environments.layers.cache import LayerCache
from torchmatrix.environments.layers.elf import find_patchelf
from torchmatrix.environments.resolve.versions import python_versions
from torchmatrix.environments.settings import Settings
from torchmatrix.environments.sources import Sources
from torchmatrix.environments.sources.debian import MIRROR_TIP
from torchmatrix.execution.gpus import discover, driver_problem, why_none_is_usable
from torchmatrix.execution.host import check_platform, detect_host
from torchmatrix.execution.runtimes import engine
from torchmatrix.execution.runtimes.apptainer_cli import Apptainer
from torchmatrix.execution.runtimes.docker_gpus import podman_problem
from torchmatrix.util import cancellation, commands
from torchmatrix.util.errors import HarnessError, TorchmatrixError
from torchmatrix.util.text import without_credentials
from torchmatrix.util.units import GIB, count, rough_size

OK, WARNING, FAILED = "ok", "warning", "FAILED"
_ONE_TORCH = 8 * GIB


@dataclass(frozen=True)
class Check:
    """This is the result of one check.

    A warning limits what can be tested, and a failure stops every run.
    """

    name: str
    status: str
    detail: str


def examine(settings: Settings) -> list[Check]:
    """Run every check and return the results.

    Each check really uses the thing that it checks, and leaves cached answers as they are.
    """
    with TemporaryDirectory() as scratch, cancellation.ThreadPool() as pool:
        sources = Sources.open(dataclasses.replace(settings, cache=Path(scratch)))
        checks: list[tuple[str, str, Callable[[], str]]] = [
            ("host", FAILED, _host),
            ("GPU", WARNING, _gpus),
            ("docker", WARNING, _docker),
            ("apptainer", WARNING, lambda: _apptainer(settings)),
            (
                "process",
                WARNING,
                lambda: commands.check([find_patchelf(), "--version"], "run patchelf").strip(),
            ),
            ("cache", FAILED, lambda: _cache(settings)),
            ("disk", WARNING, lambda: _disk(settings)),
            ("index", FAILED, lambda: _index(sources)),
            ("conda", FAILED, lambda: _pythons(sources)),
            ("glibc", WARNING, lambda: _glibcs(sources)),
        ]
        return list(pool.map(lambda check: _outcome(*check), checks))


def _outcome(name: str, severity: str, check: Callable[[], str]) -> Check:
    try:
        return Check(name, OK, check())
    except (TorchmatrixError, OSError) as error:
        return Check(name, severity, str(error))


def _host() -> str:
    check_platform()
    host = detect_host()
    memory = f"{rough_size(host.memory)} of memory available"
    return f"{count(host.cores, 'core')}, {memory}; {count(host.default_jobs, 'trial')} at once"


def _gpus() -> str:
    host = detect_host()
    if not host.gpus:
        problem = host.gpu_problem or why_none_is_usable() or "none found"
        raise HarnessError(f"{problem}, so workloads run only their CPU paths")
    others = sorted({gpu.name for gpu in host.unused_gpus})
    unused = "".join(f"; not used: {name}" for name in others)
    usable = f"{len(host.gpus)} x {host.gpus[0].name}, driver {host.driver}{unused}"
    if lost := driver_problem():
        raise HarnessError(f"{usable}; but {lost}")
    return usable


def _docker() -> str:
    with contextlib.closing(engine.connect()) as client, engine.engine_errors("describe itself"):
        info = client.info()
    limits = "with" if engine.limits_memory(info) else "WITHOUT"
    if (problem := podman_problem(info)) and discover()[0]:
        raise HarnessError(problem, "for GPUs, use --runtime apptainer or --runtime process")
    return f"engine {info['ServerVersion']}, {limits} memory limits"


def _apptainer(settings: Settings) -> str:
    found = Apptainer.find(settings.cache)
    if not found.own_network:
        raise HarnessError(
            f"{found.version()} works, but with no network namespace: cells can use the network"
        )
    return f"{found.version()}, with a network namespace"


def _cache(settings: Settings) -> str:
    layers = LayerCache(settings.cache, settings.budget)
    with TemporaryDirectory(dir=settings.cache) as folder:
        # It is not run: while another thread forks, a file that was just written is busy.
        if not os.access(shutil.copy("/bin/sh", folder), os.X_OK):
            raise HarnessError("could not run a program from the cache", "is it mounted noexec?")
    return f"{settings.cache}: {rough_size(layers.size())} of {rough_size(layers.budget())}"


def _disk(settings: Settings) -> str:
    existing = next(path for path in (settings.cache, *settings.cache.parents) if path.exists())
    free = shutil.disk_usage(existing).free
    if free < _ONE_TORCH:
        raise HarnessError(f"{rough_size(free)} free, and one torch can take 7 GiB")
    if (budget := LayerCache(settings.cache, settings.budget).budget()) < _ONE_TORCH:
        raise HarnessError(
            f"{rough_size(free)} free, but with a budget of {rough_size(budget)} the cache keeps "
            "next to nothing between runs",
            "raise it with TORCHMATRIX_CACHE_BUDGET",
        )
    return f"{rough_size(free)} free"


def _index(sources: Sources) -> str:
    releases = sources.index.releases("torch")
    address = without_credentials(sources.index.url)
    if not releases:
        raise HarnessError(f"{address} has no torch", "name another index with --index")
    dates = "" if releases[max(releases)].date else "; no dates, so everything resolves as of today"
    return f"{address} has torch {min(releases)} to {max(releases)}{dates}"


def _pythons(sources: Sources) -> str:
    versions = python_versions(sources)
    if not versions:
        raise HarnessError("the conda channel has no Python")
    return f"Python {versions[0]} to {versions[-1]}"


def _glibcs(sources: Sources) -> str:
    versions = ", ".join(map(str, sources.glibcs.versions()))
    if not sources.debian.mirror:
        raise HarnessError(f"{versions}; those of Debian need Docker and its registry", MIRROR_TIP)
    return versions
