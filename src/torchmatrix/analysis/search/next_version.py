"""Bisecting one ordered axis: this is where the next version to test is chosen.

`Line.search` is the loop. `Line._candidates` lists the candidates, and `Line._ranked` puts first
the one that gives the most information per second, as estimated in `posterior`.
"""

import heapq
import itertools
from collections.abc import Callable, Iterator, Sequence

from torchmatrix.analysis.search.evidence import Evidence, Tally
from torchmatrix.analysis.search.lab import Stack
from torchmatrix.analysis.search.posterior import BEFORE_START, Posterior
from torchmatrix.analysis.search.question import Stopped
from torchmatrix.analysis.search.rate import Rate
from torchmatrix.analysis.search.scouting import scouted_range

# After this many in one gap, the rest of it is reported as untested.
MOST_OBSTACLES = 24
_MOST_LISTED = 100
_NEAR_THE_MIDDLE = 8
# Finding a candidate's exact cost takes a resolution, and a fourth does not repay its own.
_MOST_PRICED = 3
_BATCHES = (1, 2, 4, 8, 16)
# A search stops soonest when luck has made a flake seem frequent. In simulation, that makes it
# wrong about twice as often as its own figure says.
_LUCK = 2


class Line:
    """The values of one axis in order, and the search for the first bad one among them.

    Positions count from the good end, and the last one is known to be bad. `seen` holds the
    positions that have been tried. Failures before `start` were fixed again and do not count,
    unless `start` itself turns out to fail.
    """

    def __init__(
        self,
        evidence: Evidence,
        axis: str,
        values: Sequence[str],
        place: Callable[[str], Stack],
        most_obstacles: int = MOST_OBSTACLES,
    ) -> None:
        self._evidence = evidence
        self._lab = evidence.lab
        self._axis = axis
        self.values = values
        self._place = place
        self._most_obstacles = most_obstacles
        self._scouted: tuple[int, int] | None = None
        self.start = 0
        known = {stack.get(axis) for stack in evidence.ledger.trials}
        known.update(self._lab.remembered(axis))
        # A value that was asked for before has no trials if the workload has changed since.
        tried = (v for v in known if v and v in values and evidence.ledger.of(place(v)))
        self.seen = {0, len(values) - 1, *map(values.index, tried)}

    def stack(self, position: int) -> Stack:
        """Return the stack that has the value at this position."""
        return self._place(self.values[position])

    def search(self) -> tuple[int, int]:
        """Test values until the boundary is found, and return the good and bad positions at it.

        The good position is BEFORE_START if no value passes.
        """
        while True:
            posterior = self._posterior()
            low, high = posterior.front.low, posterior.front.high
            self._lab.narrowed(self._axis, self.values, low, high)
            new = self._candidates(low, high)
            if not new and (low == BEFORE_START or self.risk(low, high) <= self._evidence.allowed):
                self._lab.expect([])
                return low, high
            position, *others = self._ranked(posterior, new) if new else [low]
            if position in self.seen:
                # One more run seldom changes anything, so the best new value is still to come.
                expected = [each for each in others if each not in self.seen][:1]
            else:
                expected = list(self._likely_next(position, low, high))
            self._lab.expect(list(map(self.stack, expected)))
            if position in self.seen or self._evidence.state(self.stack(position)) is None:
                self._evidence.test(self.stack(position))
            self.seen.add(position)

    def risk(self, low: int, high: int) -> float:
        """Return the chance that the boundary is not between these positions, given all trials."""
        front = self._posterior().front
        if (front.low, front.high) != (low, high) or not self._tally(low).usable:
            return 1.0
        if self._evidence.certain:
            return sum(self._evidence.risk(self.stack(position)) for position in (low, high))
        nearest = self._tally(high)
        own = Rate(nearest.failures, nearest.passes)
        # The failure can be rarer where it begins than at the bad end.
        rarer = nearest.passes and own.mean < front.rate.mean * 2 / 3
        risk = max(1 - front.chance, own.risk(self._tally(low).passes) if rarer else 0)
        return min(1.0, risk * _LUCK) if front.rate.passes else risk

    def untested(self, low: int, high: int) -> dict[str, str]:
        """Return the values between two positions, each with the reason why it is untested."""
        between = range(low + 1, high)
        listed = between if len(between) <= _MOST_LISTED else sorted(self._blocked(low, high))
        reasons = {p: self._tally(p).obstacle for p in self.seen}
        return {self.values[p]: reasons.get(p) or "not tried" for p in listed}

    def _tally(self, position: int) -> Tally:
        return self._evidence.tally(self.stack(position))

    def _posterior(self) -> Posterior:
        start = self.start if not self._tally(self.start).failures else 0
        tallies = {p: tally for p in self.seen if p >= start and (tally := self._tally(p)).usable}
        first = min((p for p, tally in tallies.items() if tally.failures), default=None)
        if first is None:
            raise Stopped("The bad end cannot be told from the good one any more.")
        lucky = sum(t.passes for p, t in tallies.items() if p > first and not t.failures)
        passes = {p: tally.passes for p, tally in tallies.items() if p < first}
        if first and self._evidence.state(self.stack(0)) is None:
            # The good end has waited. It bounds the search, without counting as evidence.
            passes[0] = 0
        return Posterior(passes, first, self._evidence.rate().after(lucky))

    def _blocked(self, low: int, high: int) -> list[int]:
        return sorted(p for p in self.seen if low < p < high and self._tally(p).obstacle)

    def _candidates(self, low: int, high: int) -> list[int]:
        """Return the positions to choose from: those at hand, the scouts' range, or its ends."""
        everywhere = list(self._untried(low, high))
        if not everywhere:
            return []
        at_hand = self._lab.at_hand(self._axis, self.values, range(low + 1, high))
        if at_hand := [position for position in at_hand if position not in self.seen]:
            return at_hand
        if self._scouted is None:
            between = max(low, 0), high, self.stack(high)
            self._scouted = scouted_range(self._evidence, self._axis, self.values, *between)
        likeliest = self._likeliest(low, high)
        ends = [p for p in likeliest if p != BEFORE_START and p not in self.seen]
        return list(self._untried(*likeliest)) or ends[:1] or everywhere

    def _likeliest(self, low: int, high: int) -> tuple[int, int]:
        """Return the part of a range that the scouts point at, or all of it if they were wrong."""
        first, last = self._scouted or (low, high)
        first, last = max(first, low), min(last, high)
        return (first, last) if first < last else (low, high)

    def _untried(self, low: int, high: int) -> Iterator[int]:
        """Yield the untried positions that are candidates for the next test.

        Unless some values are untestable, no candidate takes more steps than the midpoint would.
        """
        blocked = self._blocked(low, high)
        if not blocked and high - low > 1:
            half = 1 << ((high - low - 1).bit_length() - 1)
            middle = (low + high) // 2
            first = max(high - half, middle - _NEAR_THE_MIDDLE)
            yield from range(first, min(low + half, middle + _NEAR_THE_MIDDLE) + 1)
        elif len(blocked) < self._most_obstacles:
            gaps = [(a, b) for a, b in itertools.pairwise([low, *blocked, high]) if b - a > 1]
            # What lies between two obstacles is most likely a third.
            outer = [(a, b) for a, b in gaps if a == low or b == high]
            yield from ((a + b) // 2 for a, b in outer or gaps)

    def _ranked(self, posterior: Posterior, new: list[int]) -> list[int]:
        """Return the best of the new positions and those that may need another run, best first."""
        seconds = self._evidence.ledger.run_seconds()

        def roughly(position: int) -> Stack:
            if position in self.seen:
                return self.stack(position)
            # Placing a value can take many resolutions, which is too much for an estimate.
            return self.stack(len(self.values) - 1) | {self._axis: self.values[position]}

        def worth(position: int) -> float:
            setup = self._lab.setup_seconds(roughly(position))
            return max(posterior.worth(position, setup, seconds, runs) for runs in _BATCHES)

        best = heapq.nlargest(_MOST_PRICED, new, key=worth)
        doubted = []
        # A search for a stack that does not install may have no need to download any.
        if not self._evidence.certain:
            self._lab.price(list(map(roughly, best)))
            doubted = [stretch.high for stretch in posterior.stretches[:-1]]
        # A good end that has waited is installed only if the search comes to it.
        doubted = [p for p in doubted if self._evidence.state(self.stack(p)) is not None]
        return sorted([*best, *doubted[-3:]], key=worth, reverse=True)

    def _likely_next(self, position: int, low: int, high: int) -> Iterator[int]:
        low, high = self._likeliest(low, high)
        sides = [(low, high)] if position <= low else [(position, high), (low, position)]
        middles = [(a + b) // 2 for a, b in sides if b - a > 1]
        likely = (*middles, max(low, 0), high)
        yield from (each for each in likely if each not in self.seen and each != position)
