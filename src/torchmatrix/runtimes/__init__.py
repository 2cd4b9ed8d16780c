"""Ways to run a cell. Each puts the same layers together."""

from collections.abc import Callable

from torchmatrix.errors import EngineError, UsageError, suggest
from torchmatrix.layers.builder import Builder
from torchmatrix.progress import Progress
from torchmatrix.runtimes.docker import DockerRuntime
from torchmatrix.runtimes.interface import Runtime
from torchmatrix.runtimes.process import ProcessRuntime

RUNTIMES: dict[str, Callable[[Builder], Runtime]] = {
    "docker": DockerRuntime,
    "process": ProcessRuntime,
}
AUTO = "auto"


def check_runtime_name(name: str) -> None:
    """Refuse a name that is no runtime's."""
    if name != AUTO and name not in RUNTIMES:
        raise UsageError(f"unknown runtime {name!r}", suggest(name, [AUTO, *RUNTIMES]))


def choose_runtime(name: str, builder: Builder, progress: Progress, live: bool = False) -> Runtime:
    """The named one; for "auto", Docker if an engine answers and no environment is `live` here."""
    check_runtime_name(name)
    if name != AUTO:
        return RUNTIMES[name](builder)
    if live:
        progress.note("runtime: process, since an environment of this host is tested")
        return ProcessRuntime(builder)
    try:
        runtime = DockerRuntime(builder)
    except EngineError as error:
        progress.note(f"runtime: process, with no container around it, since {error.message}")
        return ProcessRuntime(builder)
    progress.note("runtime: docker")
    return runtime
