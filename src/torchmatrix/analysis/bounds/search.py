"""Choosing the releases to try. Everything here is pure, and works on positions in a list."""

import itertools
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from torchmatrix.model.reports.bounds import Outcome

T = TypeVar("T")
# After this many undecided releases in a stretch, the rest of it is taken to be like them.
_MOST_UNDECIDED = 6
_DECIDED = ("pass", "fail")


def spread(values: Sequence[T]) -> Iterator[T]:
    """Yield the last value, the first, and then the middle of each gap, until none is left."""
    yield from (*values[-1:], *values[:-1][:1])
    gaps = deque([(0, len(values) - 1)])
    while gaps:
        low, high = gaps.popleft()
        if high - low > 1:
            yield values[middle := (low + high + 1) // 2]
            gaps += [(middle, high), (low, middle)]


def explore(
    count: int, anchor: int, declared: Sequence[int], probe: Callable[[int], Outcome]
) -> None:
    """Probe both ends of the declared range, and then bisect outward from the anchor."""
    seen: dict[int, Outcome] = {anchor: "pass"}
    for inward in (declared, declared[::-1]):
        for position in inward[:_MOST_UNDECIDED]:
            seen[position] = seen.get(position) or probe(position)
            if seen[position] in _DECIDED:
                break
    for outward in (range(anchor, -1, -1), range(anchor, count)):
        while (following := _next(outward, seen)) is not None:
            seen[following] = probe(following)


def _next(outward: Sequence[int], seen: Mapping[int, Outcome]) -> int | None:
    """Return a position between the farthest pass and the nearest failure, if one is left."""
    reach = list(itertools.takewhile(lambda position: seen.get(position) != "fail", outward))
    edge = max(number for number, position in enumerate(reach) if seen.get(position) == "pass")
    beyond = reach[edge + 1 :]
    if beyond and beyond[-1] == outward[-1] and beyond[-1] not in seen:
        return beyond[-1]
    stretches = itertools.groupby(beyond, key=seen.__contains__)
    gaps = [list(gap) for is_seen, gap in stretches if not is_seen]
    if sum(position in seen for position in beyond) >= _MOST_UNDECIDED:
        gaps = [gap for gap in gaps if gap[0] == beyond[0]]
    widest = max(gaps, key=len, default=None)
    return widest[len(widest) // 2] if widest else None
