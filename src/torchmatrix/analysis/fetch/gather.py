"""Putting the layers of a list of jobs into the cache, within its budget."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from torchmatrix.environments.layers.builder import Builder, download_threads
from torchmatrix.environments.layers.cache import Entry, Layer
from torchmatrix.environments.layers.conda import toolchain_layer
from torchmatrix.environments.layers.tools import build_tools
from torchmatrix.environments.resolve.recipe import Job, Recipe
from torchmatrix.model.results import NO_GPU
from torchmatrix.util import cancellation
from torchmatrix.util.errors import BuildFailed, HarnessError, Incompatible, Untestable, UsageError
from torchmatrix.util.units import GIB, count, rough_size


@dataclass(frozen=True)
class Gathered:
    """The outcome of a fetch.

    `layers` are in the cache now, and `new` counts those that this fetch added. `missing` has the
    reason for each thing that could not be fetched. `evicted` are other layers that had to make
    room.
    """

    stacks: int
    incompatible: int
    layers: list[Entry]
    new: int
    download: int
    evicted: list[Entry]
    budget: int
    missing: list[str]

    @property
    def size(self) -> int:
        """Return the bytes that the layers take on disk."""
        return sum(entry.size for entry in self.layers)


def gather(builder: Builder, jobs: Sequence[Job]) -> Gathered:
    """Fetch every layer that the jobs need. One that fails does not stop the others."""
    cache = builder.cache
    recipes = {job.outcome.key: job.outcome for job in jobs if isinstance(job.outcome, Recipe)}
    layers = {layer.name: layer for r in recipes.values() for layer in _layers(builder, r)}
    # Only running a workload shows whether it calls a compiler, as torch.compile does.
    with_torch = any(recipe.lock.package("torch") for recipe in recipes.values())
    if with_torch or any(job.workload.compiler for job in jobs):
        compilers = toolchain_layer(builder.sources.conda)
        layers[compilers.name] = compilers
    _read_pages(builder, recipes.values())
    cache.spare(layers.values())
    before = cache.entries()
    wanted = [layer for layer in layers.values() if not builder.is_sound(layer)]
    builder.check_fetched(wanted)
    _make_room(builder, sum(entry.size for entry in before if entry.name in layers), wanted)
    problems = _build(builder, wanted)
    after = {entry.name: entry for entry in cache.entries()}
    for layer in layers.values():
        if not cache.has(layer):
            problems.setdefault(layer.name, f"{layer.label}: another process has evicted it")
    made = [layer for layer in wanted if layer.name not in problems]
    refusals = {str(sorted(job.stack.items())): job.outcome for job in jobs}.values()
    unresolved = [
        str(outcome)
        for outcome in refusals
        if isinstance(outcome, BuildFailed)
        or (isinstance(outcome, Untestable) and outcome.kind != NO_GPU)
    ]
    return Gathered(
        stacks=len(recipes),
        incompatible=sum(
            isinstance(outcome, Incompatible) and not isinstance(outcome, Untestable)
            for outcome in refusals
        ),
        layers=[after[name] for name in layers if name in after],
        new=len(made),
        download=sum(layer.download for layer in made),
        evicted=[entry for entry in before if entry.name not in after],
        budget=cache.budget(),
        missing=list(dict.fromkeys([*unresolved, *problems.values()])),
    )


def _layers(builder: Builder, recipe: Recipe) -> Iterator[Layer]:
    """Yield the layers that a recipe needs, and mirror the submodules of its git packages.

    For a package from git, only the build tools are fetched: it is compiled where it will run, for
    that host's GPUs.
    """
    yield from builder.ingredients(recipe)
    for checkout in recipe.checkouts:
        if checkout.repository.submodules:
            builder.sources.git.mirror(checkout.repository.url).gather(checkout.commit)
        # The run skips a stack for which there is no nvcc, and says so.
        with contextlib.suppress(Untestable):
            if checkout.compiled:
                yield from build_tools(builder.sources, recipe, checkout).values()


def _read_pages(builder: Builder, recipes: Iterable[Recipe]) -> None:
    """Cache the index page of every package in the recipes.

    Resolving another mixture of them offline needs their dates, and which index lacks which.
    """
    packages = (package for recipe in recipes for package in recipe.lock.packages)
    names = {package.name for package in packages if package.kind in ("wheel", "sdist")}
    with cancellation.ThreadPool(download_threads()) as pool:
        list(pool.map(builder.sources.index.releases, sorted(names)))


def _make_room(builder: Builder, present: int, wanted: Sequence[Layer]) -> None:
    incoming, budget = sum(layer.size for layer in wanted), builder.cache.budget()
    if wanted and present + incoming > budget:
        # Cells add their bytecode, and the sizes are estimates.
        enough = int(1.25 * (present + incoming) / GIB) + 1
        raise UsageError(
            f"this needs about {rough_size(present + incoming)} in the cache, "
            f"and its budget is {rough_size(budget)}; nothing of it was downloaded",
            f"set TORCHMATRIX_CACHE_BUDGET={enough}G here and for the runs, or ask for less: "
            "each Python has its own torch, and -a python=VERSION holds one",
        )
    if wanted:
        builder.cache.make_room(incoming)
        builder.cache.check_disk(incoming)


def _build(builder: Builder, wanted: Sequence[Layer]) -> dict[str, str]:
    """Build the layers, and return the reason for each failure by the layer's name.

    Pythons come first, since they are needed to build source packages.
    """
    problems: dict[str, str] = {}
    if not wanted:
        return problems
    download = sum(layer.download for layer in wanted)
    label = f"fetching {count(len(wanted), 'layer')} ({rough_size(download)})"
    with (
        builder.progress.working(label, download) as advance,
        cancellation.ThreadPool(download_threads()) as pool,
    ):

        def build(layer: Layer) -> None:
            cancellation.check()
            try:
                builder.obtain(layer)
            except BuildFailed as failure:
                problems[layer.name] = f"{layer.label}: {failure}"
            except HarnessError as error:
                problems[layer.name] = f"{layer.label}: {error}"
            advance(layer.download)

        try:
            list(pool.map(build, sorted(wanted, key=lambda w: not w.name.startswith("python-"))))
        except BaseException:
            cancellation.cancel()
            raise
    return problems
