"""Build the layers of a recipe on disk, and lease them so that they are not evicted."""

import contextlib
import dataclasses
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from pathlib import Path

from torchmatrix.environments.layers.base import NO_BASE, ImageReader, base_layer
from torchmatrix.environments.layers.bytecode import Bytecode
from torchmatrix.environments.layers.cache import Layer, LayerCache
from torchmatrix.environments.layers.conda import python_layer, toolchain_layer
from torchmatrix.environments.layers.packages import SITE, PackageLayers
from torchmatrix.environments.resolve.environment import Environment, Root, environment_on
from torchmatrix.environments.resolve.existing import ExistingSystem
from torchmatrix.environments.resolve.recipe import Recipe
from torchmatrix.environments.resolve.stacks import interpreter_files
from torchmatrix.environments.sources import Sources
from torchmatrix.environments.sources.glibc import host_glibc
from torchmatrix.environments.sources.offline import NotFetched
from torchmatrix.model.lock import Lock
from torchmatrix.util import cancellation
from torchmatrix.util.errors import NetworkError
from torchmatrix.util.progress import Progress
from torchmatrix.util.units import rough_size

_ATTEMPTS = 2
_MOST_DOWNLOADS = 8
_MOST_NAMED = 30


def download_threads() -> int:
    """Return how many layers are made at a time."""
    return min(_MOST_DOWNLOADS, len(os.sched_getaffinity(0)) + 1)


@dataclass(frozen=True)
class CellLayers:
    """The host folders of a cell's three layers. The parent of each is named after the layer.

    `ground` is the `system` of its environment.
    """

    base: Path
    python: Path
    packages: Path
    python_minor: str
    ground: ExistingSystem | None = None

    @property
    def environment(self) -> Environment:
        """Return the kind of environment that the layers make."""
        return environment_on(self.ground)

    @property
    def bytecode(self) -> Bytecode:
        """Return the bytecode of the packages layer, which is added as it is needed."""
        return Bytecode(self.packages, self.python, self.python_minor)

    @property
    def roots(self) -> tuple[Path, ...]:
        """Return the folders of the base, Python and packages layers."""
        return self.base, self.python, self.packages


@dataclass(frozen=True)
class _Parts:
    base: Layer
    python: Layer
    wheels: list[Layer]
    union: Layer

    def all(self) -> list[Layer]:
        return [self.base, self.python, *self.wheels, self.union]

    def slowest_first(self) -> list[Layer]:
        """Return all but the union, so ordered that no core is left with a slow one at the end.

        Python and the base take longer than wheels of their size.
        """
        return [self.python, self.base, *sorted(self.wheels, key=lambda each: -each.size)]


class Builder:
    """This class makes the layers of recipes. It downloads on the host, several at a time."""

    def __init__(self, sources: Sources, read_image: ImageReader, progress: Progress) -> None:
        settings = sources.settings
        self.cache = LayerCache(settings.cache, settings.budget, settings.offline)
        self.sources = sources
        self._read_image = read_image
        self.progress = progress

    def missing(self, recipes: Iterable[Recipe]) -> list[Layer]:
        """Return the layers of these recipes that are not in the cache, each once."""
        layers = {layer.name: layer for r in recipes for layer in self._parts(r).all()}
        return [layer for layer in layers.values() if not self.cache.has(layer)]

    def ingredients(self, recipe: Recipe) -> list[Layer]:
        """Return the layers from which the rest of a cell can be made without the network."""
        parts = self._parts(recipe)
        return [parts.python, parts.base, *parts.wheels]

    def check_fetched(self, layers: Iterable[Layer], *flags: str) -> None:
        """When offline, raise NotFetched with the names of the layers that would need the network.

        `flags` are added to the `fetch` command that the error suggests.
        """
        if self.sources.settings.offline:
            lacking = [each.label for each in layers if each.remote and not self.cache.has(each)]
            if lacking:
                more = len(lacking) - _MOST_NAMED
                what = ", ".join(lacking[:_MOST_NAMED]) + (f" and {more} more" if more > 0 else "")
                raise NotFetched(what, *flags)

    def lease(
        self,
        recipe: Recipe,
        lease: ExitStack,
        wait_for_room: Callable[[], bool] = lambda: False,
        busy: Callable[[], AbstractContextManager[object]] = contextlib.nullcontext,
    ) -> CellLayers:
        """Return a recipe's layers, built if need be and safe from eviction until `lease` closes.

        While the budget is taken up by layers in use, `wait_for_room` waits for some to be
        released; it returns False when there are none to wait for. Building is done inside `busy`.
        """
        parts = self._parts(recipe)
        for layer in parts.all():
            self._hold(layer, lease)
        if missing := self.missing([recipe]):
            self.check_fetched(missing)
            incoming = sum(layer.size for layer in missing)
            while not self.cache.make_room(incoming) and wait_for_room():
                pass
            self.cache.check_disk(incoming)
            with busy():
                self._build_all(recipe, parts, missing)
        base, python, union = map(self.cache.path, (parts.base, parts.python, parts.union))
        return CellLayers(base, python, union, recipe.lock.python_minor, recipe.environment.system)

    def extended(self, recipe: Recipe, added: list[Layer], lease: ExitStack) -> CellLayers:
        """Return the leased layers of a recipe, with the `added` packages laid over its own."""
        parts, packages = self._parts(recipe), self.packages(recipe)
        union = packages.union([*added, *parts.wheels])
        for layer in (*added, union):
            lease.enter_context(self.borrow(layer))
        base, python, root = map(self.cache.path, (parts.base, parts.python, union))
        return CellLayers(base, python, root, recipe.lock.python_minor, recipe.environment.system)

    def packages(self, recipe: Recipe) -> PackageLayers:
        """Return the object that describes a recipe's package layers."""
        lends, compiled = recipe.environment.lends_libstdcxx, recipe.environment.is_compiled
        python = python_layer(recipe.interpreter, self.sources.conda, lends, compiled)
        return PackageLayers(self.sources, self.cache, recipe, python, self.toolchain)

    def prefetch(self, recipe: Recipe) -> None:
        """Build a recipe's layers ahead of time, if there is room for them.

        All the work is done in the calling thread, so that it can be abandoned.
        """
        with ExitStack() as lease:
            parts = self._parts(recipe)
            layers = [*parts.slowest_first(), parts.union]
            for layer in layers:
                self._hold(layer, lease)
            self.check_fetched(layers)
            if self.cache.make_room(sum(layer.size for layer in self.missing([recipe]))):
                for layer in layers:
                    cancellation.check()
                    self.cache.build(layer)

    @contextlib.contextmanager
    def toolchain(self) -> Iterator[Path]:
        """Yield the folder of the compilers, and fetch them first if need be."""
        try:
            layer = toolchain_layer(self.sources.conda)
        except NotFetched:
            raise NotFetched("compilers", "--compiler") from None
        self.check_fetched([layer], "--compiler")
        with self.borrow(layer) as root:
            yield root

    @contextlib.contextmanager
    def interpreter(self, version: str) -> Iterator[Path]:
        """Yield the executable of a Python version, and fetch it first if need be."""
        files = interpreter_files(self.sources, version)
        with self.borrow(python_layer(files, self.sources.conda)) as root:
            yield root / "bin/python"

    def source_metadata(self, lock: Lock) -> str:
        """Build the one package of a lock from source, and return the text of its metadata."""
        recipe = Recipe(host_glibc(), interpreter_files(self.sources, lock.python), lock)
        packages = self.packages(recipe)
        with self.borrow(packages.python), self.borrow(packages.files(lock.packages[0])) as root:
            return next(root.glob(f"{SITE}/*.dist-info/METADATA")).read_text("utf-8", "replace")

    @contextlib.contextmanager
    def borrow(self, layer: Layer) -> Iterator[Path]:
        """Yield a layer's folder, built if need be and safe from eviction during the block."""
        with ExitStack() as lease:
            self._hold(layer, lease)
            self.check_fetched([layer])
            if layer.download and not self.cache.has(layer):
                self.cache.make_room(layer.size)
                self.cache.check_disk(layer.size)
                with self.progress.working(
                    f"fetching {layer.label} ({rough_size(layer.download)})"
                ):
                    self._build(layer)
            yield self._build(layer)

    def obtain(self, layer: Layer) -> None:
        """Build one layer. The caller has already made room for it."""
        with ExitStack() as lease:
            self._hold(layer, lease)
            self.cache.check_disk(0 if self.cache.has(layer) else layer.size)
            self._build(layer)

    def is_sound(self, layer: Layer) -> bool:
        """Return whether a layer is built and unchanged. A changed one now counts as not built."""
        if self.cache.has(layer) and not self.cache.check(layer.name, again=False):
            self.progress.note(f"the cached {layer.label} has been damaged, and is made again")
        return self.cache.has(layer)

    def _hold(self, layer: Layer, lease: ExitStack) -> None:
        self.cache.hold(layer, lease)
        self.is_sound(layer)

    def _parts(self, recipe: Recipe) -> _Parts:
        packages = self.packages(recipe)
        wheels = list(
            map(packages.files, recipe.lock.packages if recipe.environment.installs else ())
        )
        union = packages.union(wheels)
        glibc = recipe.glibc
        on_host = recipe.environment.root is Root.HOST and glibc.host_folder
        base = NO_BASE if on_host else base_layer(glibc, self.sources, self._read_image)
        base = dataclasses.replace(base, remote=bool(glibc.sysroot or glibc.debs or glibc.image))
        return _Parts(base, packages.python, wheels, union)

    def _build_all(self, recipe: Recipe, parts: _Parts, missing: list[Layer]) -> None:
        download = sum(layer.download for layer in missing)
        torch = recipe.environment.installs and recipe.lock.version_of("torch")
        label = f"torch {torch}" if torch else "a cell"
        if torch and not recipe.lock.package("torch"):
            label = f"conda's {label}"
        label += f" with Python {recipe.lock.python} on glibc {recipe.glibc.version}"
        label = f"fetching {label} ({rough_size(download)})" if download else f"linking {label}"
        names = {each.name for each in missing}
        layers = [each for each in parts.slowest_first() if each.name in names]
        with (
            self.progress.working(label, download) as advance,
            cancellation.ThreadPool(download_threads()) as pool,
        ):

            def build(layer: Layer) -> None:
                self._build(layer)
                advance(layer.download)

            list(pool.map(build, layers))
            self._build(parts.union)

    def _build(self, layer: Layer) -> Path:
        for _ in range(_ATTEMPTS - 1):
            with contextlib.suppress(NetworkError):
                return self.cache.build(layer)
            cancellation.sleep(1)
        return self.cache.build(layer)
