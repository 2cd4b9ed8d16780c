"""Describe the cells and workloads of one run, with their values as the user spelled them."""

import datetime
import itertools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from torchmatrix import axes
from torchmatrix.axes import words
from torchmatrix.definition.repository import Repository
from torchmatrix.definition.rules import Rule
from torchmatrix.definition.slurm import SlurmOptions
from torchmatrix.definition.target import Target
from torchmatrix.definition.workload import Workload
from torchmatrix.util.errors import UsageError

MAX_CELLS = 100_000
TODAY = words.TODAY


@dataclass(frozen=True)
class Cell:
    """A cell has one value for each named axis. If it lists `workloads`, only those run."""

    asked: Mapping[str, str]
    included: bool = False
    workloads: tuple[str, ...] = ()


@dataclass(frozen=True)
class Matrix:
    """The cells of a run are the product of the axes, less `exclude`, plus `include`.

    If `python_near` is set, a cell that names no Python gets the usable one that is nearest to
    3.`python_near`.
    """

    axes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    workloads: tuple[Workload, ...] = ()
    exclude: tuple[Rule, ...] = ()
    include: tuple[Cell, ...] = ()
    expect: tuple[Rule, ...] = ()
    as_of: str | None = None
    source: Path | None = None
    python_near: int | None = None
    repositories: Mapping[str, Repository] = field(default_factory=dict)
    targets: tuple[Target, ...] = ()
    device: str = "auto"
    pairwise: bool = False
    slurm: SlurmOptions = field(default_factory=dict)

    def cells(self) -> list[Cell]:
        """Return every cell that is not excluded by its spelling alone. This needs no index."""
        self.check_size(lambda _axis, _value: 1)
        product = [
            dict(zip(self.axes, values, strict=True))
            for values in itertools.product(*self.axes.values())
            if self.axes or not self.include
        ]
        whole = {frozenset(cell.asked.items()) for cell in self.include if not cell.workloads}
        cells = [
            Cell(asked)
            for asked in product
            if frozenset(asked.items()) not in whole and not self._surely_excluded(asked)
        ]
        return [*cells, *self.include]

    def check_size(self, width: Callable[[str, str], int]) -> None:
        """Refuse a matrix with too many cells, before any cell is made.

        `width(axis, value)` is the number of values that a spelled value stands for.
        """
        included = ({axis: (value,) for axis, value in c.asked.items()} for c in self.include)
        total = 0
        for named in (self.axes, *included) if self.axes or not self.include else included:
            own = (
                math.prod(len(v) for name, v in w.params.items() if f"param.{name}" not in named)
                for w in self.workloads
            )
            widths = (sum(width(axis, value) for value in named[axis]) for axis in named)
            total += math.prod(widths) * max(own, default=1)
        check_cells(total)

    def _surely_excluded(self, asked: Mapping[str, str]) -> bool:
        # "2.5" may turn out to be 2.5.1, so only whole versions can be compared with a range.
        whole = {axis: value for axis, value in asked.items() if axes.of(axis).is_whole(value)}
        return any(rule.matches(asked, whole) for rule in self.exclude)


def check_cells(size: int) -> None:
    """Refuse a number of cells that is above MAX_CELLS."""
    if size > MAX_CELLS:
        raise UsageError(
            f"the matrix has {size:,} cells, and the limit is {MAX_CELLS:,}",
            "list fewer values, or name the cells you need under [[include]]",
        )


def parse_as_of(value: object) -> str:
    """Return an `as_of` value as an ISO date or "today". Refuse anything else."""
    text = str(value).strip().lower()
    if text == TODAY:
        return TODAY
    try:
        return datetime.datetime.fromisoformat(text).date().isoformat()
    except ValueError:
        raise UsageError(
            f"as_of: {text!r} is not a date", "write it like 2024-06-30, or 'today'"
        ) from None
