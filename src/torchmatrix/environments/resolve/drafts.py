"""Turn cells as they were spelled into drafts, which are jobs whose packages are not locked yet."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from torchmatrix import axes
from torchmatrix.axes import spelling
from torchmatrix.definition.matrix import Cell, Matrix
from torchmatrix.definition.workload import Workload
from torchmatrix.environments.resolve.existing import OWN_OR_LATEST
from torchmatrix.util.errors import UsageError

# The values that each spelled one stands for, by axis and spelling.
Expansions = Mapping[tuple[str, str], list[str]]


@dataclass(frozen=True)
class Draft:
    """One workload on one cell, before its packages are locked.

    `point` has one value for each axis of the cell. `values` also has the workload's params.
    """

    cell: Cell
    point: Mapping[str, str]
    asked: Mapping[str, str]
    values: Mapping[str, str]
    workload: Workload

    def excluded(self, matrix: Matrix, resolved: Mapping[str, str]) -> bool:
        """Return whether an `exclude` rule drops this draft, given the values resolved so far."""
        return not self.cell.included and any(
            rule.matches(self.asked, resolved, self.workload.name) for rule in matrix.exclude
        )


def spelled_out(cell: Cell) -> dict[str, str]:
    """Return a cell's values with the torch that it implies, and 2.5.1+cu124 as torch and cuda."""
    asked = dict(cell.asked)
    has_image = spelling.normal_value("image", asked.get("image", axes.NONE)) != axes.NONE
    existing = has_image or axes.has_existing_python(asked)
    release, _, local = asked.get("torch", "").partition("+")
    if cuda := axes.cuda_of_variant(local.strip().lower()):
        if spelling.normal_value("cuda", asked.get("cuda", cuda)) != cuda:
            raise UsageError(f"torch={asked['torch']} contradicts cuda={asked['cuda']}")
        asked |= {"torch": release, "cuda": cuda}
    by_conda = "pytorch" in axes.members(asked, "conda")
    if (axes.is_whole_environment(asked) or by_conda) and not axes.has_existing_python(asked):
        return {"torch": axes.AUTO, **asked}
    return {"torch": OWN_OR_LATEST if existing else axes.LATEST, **asked}


def is_as_it_is(cell: Cell) -> bool:
    """Return whether the cell is an existing environment, into which nothing is installed."""
    return axes.is_existing(spelled_out(cell))


def to_expand(cell: Cell) -> dict[str, str]:
    """Return the values of a cell that have to be looked up on the indexes.

    The versions of an existing environment are not looked up. They only have to fit what it has.
    """
    named = spelled_out(cell)
    if not is_as_it_is(cell):
        return named
    return {
        a: v
        for a, v in named.items()
        if v == OWN_OR_LATEST or (axes.of(a).is_system and axes.is_version_axis(a))
    }


def drafts_of(matrix: Matrix, cells: Iterable[Cell], expanded: Expansions) -> Iterator[Draft]:
    """Yield each draft of the cells once, leaving out those that can be excluded already."""
    seen = set()
    for cell in cells:
        named = spelled_out(cell)
        listed = to_expand(cell)
        choices = (
            expanded[a, v] if a in listed else [spelling.normal_value(a, v)]
            for a, v in named.items()
        )
        for chosen in itertools.product(*choices):
            point = dict(zip(named, chosen, strict=True))
            workloads = (w for w in matrix.workloads if _applies(w, cell, point))
            for draft in _variants(cell, point, workloads):
                key = (draft.workload.name, *draft.asked.items(), *draft.values.items())
                known = {a: v for a, v in draft.values.items() if axes.of(a).is_exact(v)}
                if key not in seen and not draft.excluded(matrix, known):
                    seen.add(key)
                    yield draft


def _applies(workload: Workload, cell: Cell, point: Mapping[str, str]) -> bool:
    """Return whether a workload runs in a cell.

    An existing environment or a package list may have what the workload needs, so it is tried.
    """
    if cell.workloads and workload.name not in cell.workloads:
        return False
    existing = point["torch"] in (axes.OWN, OWN_OR_LATEST) or bool(axes.package_list(point))
    return existing or all(point.get(axis, axes.NONE) != axes.NONE for axis in workload.needs)


def _variants(
    cell: Cell, point: Mapping[str, str], workloads: Iterable[Workload]
) -> Iterator[Draft]:
    """Yield a draft for each workload and each combination of its params.

    A param axis applies to the workloads that use it, in place of their own values.
    """
    for workload in workloads:
        unused = {
            f"param.{name}" for name in axes.members(point, "param").keys() - workload.placeholders
        }
        own = {f"param.{n}": v for n, v in workload.params.items() if f"param.{n}" not in point}
        for chosen in itertools.product(*own.values()):
            params = dict(zip(own, chosen, strict=True))
            asked, final = (
                {axis: value for axis, value in given.items() if axis not in unused} | params
                for given in (cell.asked, point)
            )
            yield Draft(cell, point, asked, final, workload)
