"""Reducing a difference on several axes to the smallest sets that cause the failure."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from torchmatrix.analysis.search.evidence import ROUGHLY, Evidence
from torchmatrix.analysis.search.lab import Stack

Axes = frozenset[str]
_FEW = 4


@dataclass(frozen=True)
class Cause:
    """A smallest set of axes that makes the workload fail when they have their bad values.

    Each of the `units` is needed for the failure. A unit with several axes holds those that cannot
    be changed separately. An axis in no unit is needed only for the stack to install or run.
    """

    axes: Axes
    units: list[Axes]


class Reduction:
    """Finds the causes of a failure by testing mixtures of the good and the bad stack.

    `mix` returns the stack in which the given axes are bad and the others good. `rely_on` is called
    with every mixture whose state a conclusion depends on.
    """

    def __init__(
        self,
        evidence: Evidence,
        axes: Sequence[str],
        mix: Callable[[Axes], Stack],
        rely_on: Callable[[Stack], None],
        guesses: Callable[[], Iterable[Axes]] = tuple,
    ) -> None:
        self._evidence = evidence
        self._axes = axes
        self._mix = mix
        self._rely_on = rely_on
        self._guesses = guesses

    def causes(self) -> list[Cause]:
        """Return the causes of the failure. There are several if each is enough by itself."""
        found = []
        rest = failing = frozenset(self._axes)
        while failing:
            found.append(self._cause(failing))
            rest -= found[-1].axes
            failing = self._failing_part(rest)
        return found

    def _failing_part(self, axes: Axes) -> Axes:
        """Return a part of these axes that fails by itself, or an empty set if none is found.

        That the stack fails without them does not show that they are harmless.
        """
        state = self._surely_fails(axes) if axes else False
        if state is None and len(axes) > 1:
            parts = map(self._failing_part, self._chunks(axes, (len(axes) + 1) // 2))
            return next(filter(None, parts), frozenset())
        return axes if state else frozenset()

    def _cause(self, failing: Axes) -> Cause:
        while True:
            while smaller := next(filter(self._fails, self._subsets(failing)), None):
                failing = smaller
            if (units := self._units(failing)) is not None:
                return Cause(failing, units)

    def _subsets(self, failing: Axes) -> Iterator[Axes]:
        def all_subsets() -> Iterator[Axes]:
            yield from (guess & failing for guess in self._guesses())
            size = len(failing) // 2 if len(failing) > _FEW else 1
            while size:
                yield from (failing - chunk for chunk in self._chunks(failing, size))
                size //= 2
            tied = self._tied(failing)
            yield failing - tied
            yield from self._chunks(tied, 1)
            if len(tied) <= _FEW:
                yield from (failing - set(pair) for pair in itertools.combinations(sorted(tied), 2))

        # Making the guesses can take many resolutions, and a single axis has no smaller set.
        candidates = all_subsets() if len(failing) > 1 else ()
        return (subset for subset in candidates if subset and subset < failing)

    def _units(self, failing: Axes) -> list[Axes] | None:
        """Split a failing set into its units, or return None if a smaller set fails after all."""
        tied = self._tied(failing)
        units = self._chunks(failing - tied, 1)
        if tied and len(failing) > 1:
            harmless = {a for a in self._ordered(tied) if self._fails(frozenset([a])) is False}
            candidates = filter(None, (tied - harmless, tied))
            units += [u for u in candidates if self._fails(failing - u) is not None][:1]
        units = units or [failing]
        if any(self._surely_fails(failing - unit) for unit in units if unit != failing):
            return None
        self._rely_on(self._mix(failing))
        return units

    def _tied(self, failing: Axes) -> Axes:
        """Return the axes that make the stack untestable when set back to good one at a time."""
        return frozenset(a for a in self._ordered(failing) if self._fails(failing - {a}) is None)

    def _ordered(self, axes: Axes) -> list[str]:
        return [axis for axis in self._axes if axis in axes]

    def _chunks(self, axes: Axes, size: int) -> list[Axes]:
        names = self._ordered(axes)
        return [frozenset(names[start : start + size]) for start in range(0, len(names), size)]

    def _fails(self, axes: Axes) -> bool | None:
        return self._evidence.mixture_fails(self._mix(axes), ROUGHLY) if axes else False

    def _surely_fails(self, axes: Axes) -> bool | None:
        state = self._evidence.mixture_fails(self._mix(axes))
        if state is not None:
            self._rely_on(self._mix(axes))
        return state
