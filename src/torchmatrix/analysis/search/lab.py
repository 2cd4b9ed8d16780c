"""All that the search knows of the world."""

import abc
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from torchmatrix.model.results import Trial

# The kind of a skipped trial whose stack could not even be asked for, which is nobody's fault.
UNRESOLVED = "cannot-resolve"


class Stack(Mapping[str, str]):
    """One value for each axis that is named. `stack | {axis: value}` gives another."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = dict(values)
        self._key = frozenset(self._values.items())

    def __getitem__(self, axis: str) -> str:
        return self._values[axis]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stack) and self._key == other._key

    def __or__(self, other: Mapping[str, str]) -> "Stack":
        return Stack({**self._values, **other})

    def __repr__(self) -> str:
        return f"Stack({self._values})"


@dataclass(frozen=True)
class Change:
    """An axis on which a good and a bad stack differ."""

    axis: str
    good: str
    bad: str
    swappable: bool = True


class Lab(abc.ABC):
    """Only `values` and `run` have to be written; the rest makes the search cheaper or wiser."""

    @abc.abstractmethod
    def values(self, change: Change, stack: Stack) -> Sequence[str]:
        """Every value from the good to the bad one, in order. It may be long, and lazy."""

    @abc.abstractmethod
    def run(self, stack: Stack, *, alone: bool) -> Trial:
        """One more trial. With `alone`, nothing else runs or downloads beside it."""

    def recall(self, stack: Stack) -> list[Trial]:
        """What is known without a run: earlier trials, or the reason why it cannot have any."""
        return []

    def remembered(self, axis: str) -> Iterable[str]:
        """Values for which `recall` is worth asking."""
        return ()

    def changes(self, good: Stack, bad: Stack) -> list[Change]:
        """Every difference between the two as installed, named in the stacks or not."""
        return named_changes(good, bad)

    def installed_value(self, stack: Stack, axis: str) -> str | None:
        """Return the value that a stack has on an axis, named in it or not, as `changes` would."""
        return stack.get(axis)

    def is_cheap(self, axis: str, good: Stack, bad: Stack) -> bool:
        """Return whether, going by these two neighbours, a few more values cost little to try."""
        return False

    def setup_seconds(self, stack: Stack) -> float:
        """What it would cost to get it ready now."""
        return 0.0

    def output(self, trial: Trial) -> Iterable[str]:
        """The lines of its log."""
        return ()

    def expect(self, stacks: Sequence[Stack]) -> None:  # noqa: B027
        """These are likely to be run after the next one."""

    def narrowed(self, axis: str, values: Sequence[str], good: int, bad: int) -> None:  # noqa: B027
        """The boundary seems to lie between these two positions."""


def named_changes(good: Stack, bad: Stack) -> list[Change]:
    """The differences between the values that both stacks name."""
    return [Change(a, good[a], bad[a]) for a in bad if a in good and good[a] != bad[a]]
