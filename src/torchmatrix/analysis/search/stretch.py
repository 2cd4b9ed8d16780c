"""Checking that every value from the first bad one to the bad end fails, and in the same words."""

import itertools
import math
from collections.abc import Iterator

from torchmatrix.analysis.search.evidence import Evidence
from torchmatrix.analysis.search.next_version import MOST_OBSTACLES, Line
from torchmatrix.analysis.search.question import Rewording

# With samples this close, a fix that lasted for an eighth of the stretch is found.
_PARTS = 8
# A fix is less likely than a flake's run of luck, so it takes this much more evidence.
_FIX_IS_RARER = 40


class Stretch:
    """The values of a `Line` from the first bad one, at position `high`, to the bad end."""

    def __init__(self, evidence: Evidence, line: Line, high: int) -> None:
        self._evidence = evidence
        self._line = line
        self._high = high
        self._last = len(line.values) - 1

    def later_pass(self, *, sample: bool) -> int | None:
        """Return a later position that surely passes, if one is seen.

        Without `sample`, new stacks are tried only to find where the failure's wording changes.
        """
        is_reworded = self._is_reworded(self._high)
        # Where bad stacks are known to pass at times, one more pass is nothing to follow up.
        if sample or is_reworded or not self._evidence.rate().passes:
            positions = {*self._seen(), *(self._samples() if sample else ())}
            for position in sorted(positions - {self._high, self._last}, reverse=True):
                if self._passes(position):
                    return position
        while is_reworded and (position := self._between_wordings()) is not None:
            if self._passes(position):
                return position
        return None

    def rewording(self) -> Rewording | None:
        """Return where the wording changes, if the boundary's is not that of the bad end."""
        if not self._is_reworded(self._high):
            return None
        earlier, later = self._wordings()
        values = self._line.values
        failure = self._evidence.failure(self._line.stack(self._last))
        return Rewording(values[earlier], values[later], failure)

    def untested(self) -> int:
        """Return how many values from the first bad one to the bad end were not seen to fail."""
        return self._last - self._high + 1 - sum(map(self._is_bad, self._seen()))

    def unjudged(self) -> dict[str, str]:
        """Return the values that were tried and could not be tested, each with the reason."""
        tallies = {p: self._evidence.tally(self._line.stack(p)) for p in self._seen()}
        return {self._line.values[p]: t.obstacle for p, t in tallies.items() if t.obstacle}

    def _seen(self) -> list[int]:
        return sorted(position for position in self._line.seen if position >= self._high)

    def _samples(self) -> Iterator[int]:
        step = math.ceil((self._last - self._high) / _PARTS)
        for start, end in itertools.pairwise(self._seen()):
            parts = math.ceil((end - start) / step)
            yield from (start + (end - start) * part // parts for part in range(1, parts))

    def _passes(self, position: int) -> bool:
        self._line.seen.add(position)
        risk = self._evidence.allowed / (1 if self._evidence.certain else _FIX_IS_RARER)
        return self._evidence.fails(self._line.stack(position), risk) is False

    def _is_bad(self, position: int) -> bool:
        return self._evidence.state(self._line.stack(position)) == "bad"

    def _is_reworded(self, position: int) -> bool:
        return self._evidence.is_reworded(self._line.stack(position), self._line.stack(self._last))

    def _wordings(self) -> tuple[int, int]:
        """Return the last position with other words than the bad end's, and the next that fails."""
        bad = list(filter(self._is_bad, self._seen()))
        earlier = max(filter(self._is_reworded, bad))
        return earlier, min(position for position in bad if position > earlier)

    def _between_wordings(self) -> int | None:
        earlier, later = self._wordings()
        marks = [position for position in self._seen() if earlier <= position <= later]
        start, end = max(itertools.pairwise(marks), key=lambda gap: gap[1] - gap[0])
        return (start + end) // 2 if end - start > 1 and len(marks) < MOST_OBSTACLES else None
