"""Add the packages of git axes to a cell, and compile them inside it where they need that."""

import contextlib
import dataclasses
import json
import re
from contextlib import ExitStack
from importlib.metadata import distributions
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from torchmatrix.environments.layers import checkout as files
from torchmatrix.environments.layers import paths
from torchmatrix.environments.layers.builder import Builder
from torchmatrix.environments.layers.cache import Layer
from torchmatrix.environments.layers.packages import SITE
from torchmatrix.environments.layers.tools import build_tools
from torchmatrix.environments.resolve.checkouts import Checkout
from torchmatrix.environments.resolve.recipe import Recipe
from torchmatrix.execution.host import Host
from torchmatrix.execution.runtimes.interface import ReadyCell
from torchmatrix.execution.trial.build_progress import following
from torchmatrix.execution.trial.cell_commands import CellCommands
from torchmatrix.execution.trial.scheduler import Scheduler
from torchmatrix.execution.trial.task import harness_key
from torchmatrix.model.lock import applies
from torchmatrix.store import Store
from torchmatrix.util import resources
from torchmatrix.util.digest import digest, file_digest
from torchmatrix.util.errors import BuildFailed, HarnessError
from torchmatrix.util.units import GIB, MIB
from torchmatrix.util.workspace import workspace

_MEMORY_OF_A_COMPILER = 4 * GIB
_STARVED = re.compile(r"Killed signal terminated|virtual memory exhausted|died due to signal 9")


def _build_requirements(checkout: Checkout, site: Path, python: str) -> set[str]:
    """Name what a package says it needs, what those need in turn, and torch and NumPy.

    The libraries that torch loads are left out, so that swapping cuDNN compiles nothing again.
    """
    installed = {canonicalize_name(each.name): each for each in distributions(path=[str(site)])}
    pending = [(Requirement(text), "") for text in checkout.requires]
    seen = {("torch", ""), ("numpy", "")}
    while pending:
        requirement, wanted_for = pending.pop()
        name = canonicalize_name(requirement.name)
        for extra in ("", *requirement.extras) if applies(requirement, python, wanted_for) else ():
            if (name, extra) not in seen and name in installed:
                seen.add((name, extra))
                for text in installed[name].requires or ():
                    with contextlib.suppress(InvalidRequirement):
                        pending.append((Requirement(text), extra))
    return {name for name, _ in seen}


class Extensions:
    """This builds the layers of git axes.

    A layer that has been built serves every glibc. A failed build is remembered too, but only for
    the cell in which it failed.
    """

    def __init__(
        self,
        cell_commands: CellCommands,
        builder: Builder,
        scheduler: Scheduler,
        store: Store,
        host: Host,
        fresh: bool,
    ) -> None:
        self._cell_commands = cell_commands
        self._builder = builder
        self._sources = builder.sources
        self._scheduler = scheduler
        self._store = store
        self._host = host
        self._fresh = fresh
        self._tried: set[str] = set()

    def added(self, recipe: Recipe, cell: ReadyCell, lease: ExitStack) -> ReadyCell:
        """Return the cell with the recipe's git packages added, or raise BuildFailed.

        Each package is built on top of those before it.
        """
        layers: list[Layer] = []
        for checkout in recipe.checkouts:
            layers.append(self._layer(recipe, checkout, cell, layers))
            cell = dataclasses.replace(cell, layers=self._builder.extended(recipe, layers, lease))
        return cell

    def _layer(
        self, recipe: Recipe, checkout: Checkout, cell: ReadyCell, before: list[Layer]
    ) -> Layer:
        repository = checkout.repository
        label = f"{repository.name} {checkout.short}"
        identity: list[object] = [checkout.key, file_digest(Path(files.__file__))]
        tools = build_tools(self._sources, recipe, checkout) if checkout.compiled else {}
        if checkout.compiled:
            needed = _build_requirements(checkout, cell.layers.packages / SITE, recipe.lock.python)
            locked = sorted((p.file, p.sha256) for p in recipe.lock.packages if p.name in needed)
            names = [layer.name for layer in (*tools.values(), *before)]
            identity += [recipe.lock.python_minor, locked, names, self._capabilities()]
            identity.append(file_digest(resources.INCELL / "extension.py"))
        name = f"git-{repository.name}-{digest(identity)[:16]}"

        def build(root: Path, work: Path) -> None:
            if not checkout.compiled:
                files.place_source(checkout, self._export(checkout, work / "source"), root)
                return
            key = digest(name, recipe.key, self._cell_commands.runtime.name, harness_key())
            if (key in self._tried or not self._fresh) and (failed := self._store.probe(key)):
                raise BuildFailed(label, failed["log"], failed["root"])
            try:
                with self._builder.progress.working(f"compiling {label}"):
                    self._compile(recipe, checkout, cell, tools, root, work)
            except BuildFailed as failure:
                self._tried.add(key)
                self._store.add_probe(key, {"log": failure.log, "root": failure.root})
                raise

        return Layer(name, label, build, size=100 * MIB)

    def _capabilities(self) -> list[str]:
        return sorted({gpu.capability for gpu in self._host.gpus if gpu.capability})

    def _export(self, checkout: Checkout, folder: Path) -> Path:
        repository = checkout.repository
        self._sources.git.mirror(repository.url).export(
            checkout.commit, folder, repository.submodules
        )
        return folder / repository.subdirectory

    def _compile(
        self,
        recipe: Recipe,
        checkout: Checkout,
        cell: ReadyCell,
        tools: dict[str, Layer],
        root: Path,
        work: Path,
    ) -> None:
        repository, runtime = checkout.repository, self._cell_commands.runtime
        label = f"{repository.name} {checkout.short}"
        jobs = max(1, min(self._host.cores, self._host.memory // _MEMORY_OF_A_COMPILER))
        env = {
            "CC": "gcc",
            "CXX": "g++",
            "MAX_JOBS": str(jobs),
            # There is no git in a cell to ask.
            "SETUPTOOLS_SCM_PRETEND_VERSION": f"0+g{checkout.short}",
            **({"TORCH_CUDA_ARCH_LIST": ";".join(repository.archs)} if repository.archs else {}),
        }
        with ExitStack() as stack:
            roots = {at: stack.enter_context(self._builder.borrow(l)) for at, l in tools.items()}  # noqa: E741
            stack.enter_context(self._scheduler.background())
            folder = stack.enter_context(workspace(self._cell_commands.cache))
            inside = runtime.inside(folder, paths.TRIAL)
            source = self._export(checkout, folder / "source").relative_to(folder)
            if paths.CUDA in roots:
                env["CUDA_HOME"] = runtime.inside(roots[paths.CUDA], paths.CUDA)
            order = {
                "out": f"{inside}/wheel",
                "options": checkout.options,
                "backend": checkout.backend,
                "backend_path": checkout.backend_path,
                "capabilities": self._capabilities(),
            }
            script = runtime.inside(resources.INCELL, paths.HARNESS) + "/extension.py"
            argv = ["python", script, json.dumps(order)]
            env |= repository.env
            status = self._builder.progress.status
            with following(folder / "out/log", lambda step: status(f"compiling {label}: {step}")):
                outcome = self._cell_commands.build(
                    cell, folder, roots, argv, f"{inside}/{source}", env
                )
            log = "".join(outcome.lines()).replace(f"{inside}/source/", "")
            if outcome.stopped or _STARVED.search(log):
                raise HarnessError(f"the build of {label} ran out of memory or time")
            wheel = next(folder.glob("wheel/*.whl"), None)
            if outcome.code or not wheel:
                raise BuildFailed(label, log)
            self._builder.packages(recipe).unpack_file(wheel, root, work)
        if problem := files.check_compiled(checkout, root):
            raise BuildFailed(label, f"{log}\ntorchmatrix: {problem}\n", problem)
