"""The `Lab` interface, through which alone the search lists versions and runs stacks."""

import abc
import datetime
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from torchmatrix.model.results import Trial

# The kind of a skipped trial whose stack could not even be asked for, which is nobody's fault.
UNRESOLVED = "cannot-resolve"


class Stack(Mapping[str, str]):
    """An immutable mapping of axes to one value each. `stack | {axis: value}` makes a new one."""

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
    """Lists the values of an axis and runs stacks for the search.

    A subclass has to implement only `values` and `run`. The other methods make the search cheaper
    or its answer more precise.
    """

    @abc.abstractmethod
    def values(self, change: Change, stack: Stack) -> Sequence[str]:
        """Return the values from good to bad, in order. The sequence may be long and lazy."""

    @abc.abstractmethod
    def run(self, stack: Stack, *, alone: bool) -> Trial:
        """Run one trial of the stack. With `alone`, nothing else runs or downloads meanwhile."""

    def recall(self, stack: Stack) -> list[Trial]:
        """Return the stack's earlier trials, or a trial that says why it cannot be run."""
        return []

    def remembered(self, axis: str) -> Iterable[str]:
        """Return the values of an axis for which `recall` may have earlier trials."""
        return ()

    def changes(self, good: Stack, bad: Stack) -> list[Change]:
        """Return every difference between two stacks as installed, on named axes or not."""
        return named_changes(good, bad)

    def installed_value(self, stack: Stack, axis: str) -> str | None:
        """Return a stack's value on an axis, named in it or not, spelled as in `changes`."""
        return stack.get(axis)

    def on_python_of(self, mixture: Stack, other: Stack) -> Stack:
        """Return a mixture, with the other stack's Python named if it might get a different one."""
        return mixture

    def suspected(self) -> Sequence[str]:
        """Return the axes that the user's own log points at, the likeliest first."""
        return ()

    def pointed_at(self, stack: Stack, failure: Trial) -> Sequence[str]:
        """Return the axes of the packages that a failure points at, the likeliest first."""
        return ()

    def edited(self, good: Stack, bad: Stack) -> Sequence[str]:
        """Return the axes of the packages whose requirement somebody changed between two lists."""
        return ()

    def days_between(self, good: Stack, bad: Stack) -> Mapping[str, Stack]:
        """Return the stack of each day with an upload between two whole environments, in order."""
        return {}

    def uploaded(self, axis: str, value: str) -> datetime.date | None:
        """Return the day on which a release came out, if that is known."""
        return None

    def newer_release(self, stack: Stack, axis: str) -> str | None:
        """Return the newest release of a package, if that is newer than the one in the stack."""
        return None

    def ruled_out(self, words: str) -> None:  # noqa: B027
        """Take note of what a search among packages has ruled out, and of what is left."""

    def is_cheap(self, axis: str, good: Stack, bad: Stack) -> bool:
        """Return whether more values of the axis are cheap to try, judging by two neighbours."""
        return False

    def setup_seconds(self, stack: Stack) -> float:
        """Estimate the seconds that it would now take to make the stack ready to run."""
        return 0.0

    def price(self, stacks: Sequence[Stack]) -> None:  # noqa: B027
        """Look up what these candidates would download, to make `setup_seconds` more exact."""

    def at_hand(self, axis: str, values: Sequence[str], between: range) -> list[int]:
        """Return the positions in `between` to try first, since the others may not be had."""
        return []

    def scouts(self, axis: str, values: Sequence[str], between: range, like: Stack) -> list[int]:
        """Return the positions in `between` whose values have a scout, if scouting would pay."""
        return []

    def scout(self, axis: str, value: str, like: Stack) -> Trial:
        """Run once on a cheap stand-in for the stack that is `like` one but for this value."""
        raise NotImplementedError

    def output(self, trial: Trial) -> Iterable[str]:
        """Return the lines of a trial's log."""
        return ()

    def expect(self, stacks: Sequence[Stack]) -> None:  # noqa: B027
        """Take note of the stacks that are likely to run after the next one, to prefetch them."""

    def narrowed(self, axis: str, values: Sequence[str], good: int, bad: int) -> None:  # noqa: B027
        """Take note that the failure seems to begin between these two positions in `values`."""


def named_changes(good: Stack, bad: Stack) -> list[Change]:
    """Return the axes that both stacks name and on which their values differ."""
    return [Change(a, good[a], bad[a]) for a in bad if a in good and good[a] != bad[a]]
