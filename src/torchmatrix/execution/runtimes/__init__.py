"""A runtime is a way to run a cell. Each runtime puts the same layers together."""

from collections.abc import Callable, Iterable

from torchmatrix.environments.layers.builder import Builder
from torchmatrix.environments.resolve.environment import Root
from torchmatrix.environments.resolve.recipe import Recipe
from torchmatrix.execution.runtimes.apptainer import ApptainerRuntime
from torchmatrix.execution.runtimes.docker import DockerRuntime
from torchmatrix.execution.runtimes.interface import Runtime
from torchmatrix.execution.runtimes.process import ProcessRuntime
from torchmatrix.util.errors import EngineError, UsageError, suggest
from torchmatrix.util.progress import Progress

RUNTIMES: dict[str, Callable[[Builder], Runtime]] = {
    "docker": DockerRuntime,
    "apptainer": ApptainerRuntime,
    "process": ProcessRuntime,
}
AUTO = "auto"


def check_runtime_name(name: str) -> None:
    """Refuse a name that is neither a runtime nor "auto"."""
    if name != AUTO and name not in RUNTIMES:
        raise UsageError(f"unknown runtime {name!r}", suggest(name, [AUTO, *RUNTIMES]))


def suited(name: str, recipes: Iterable[Recipe], progress: Progress) -> str:
    """Return the runtime's name, with "apptainer" for "auto" if Docker cannot run an image.

    Apptainer can run Docker's images too, so it serves all the recipes.
    """
    if name == AUTO and any(recipe.environment.root is Root.IMAGE_FILE for recipe in recipes):
        progress.note("runtime: apptainer, since an image is one that Docker cannot run")
        return "apptainer"
    return name


def choose_runtime(name: str, builder: Builder, progress: Progress, live: bool = False) -> Runtime:
    """Return the named runtime, or for "auto" the first one that works.

    `live` says that an environment of this host is tested, for which "auto" means "process".
    """
    check_runtime_name(name)
    if name != AUTO:
        return RUNTIMES[name](builder)
    if live:
        progress.note("runtime: process, since an environment of this host is tested")
        return ProcessRuntime(builder)
    problems: list[str] = []
    for each in ("docker", "apptainer"):
        try:
            runtime = RUNTIMES[each](builder)
        except EngineError as error:
            problems.append(error.message)
            continue
        progress.note(", since ".join([f"runtime: {each}", *problems]))
        return runtime
    progress.note(f"runtime: process, with no container around it, since {' and '.join(problems)}")
    return ProcessRuntime(builder)
