"""Choose a few cells of a product that together have every pair of values that can be installed."""

import heapq
import itertools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

Point = Mapping[str, str]
Item = tuple[str, str]
# None for a point that can be installed; else some of its values that rule out any point with them.
Obstacle = Callable[[Point], Point | None]


@dataclass(frozen=True)
class Cover:
    """The result of a pairwise selection.

    `chosen` has the positions of the chosen points, in order. `impossible` counts the pairs that no
    installable cell has.
    """

    chosen: list[int]
    covered: int
    impossible: int


def pairwise(points: Sequence[Point], obstacle: Obstacle) -> Cover:
    """Choose points greedily until every pair of values that can be installed is covered.

    Earlier points win ties, so the same input gives the same cells. Only a point that would be
    chosen is tried, and one that fails rules out every point that shares the values at fault.
    """
    axes = dict.fromkeys(axis for point in points for axis in point)
    varying = [axis for axis in axes if len({point.get(axis) for point in points}) > 1]

    def pairs(point: Point) -> set[tuple[Item, ...]]:
        items = [(axis, point.get(axis, "")) for axis in varying]
        return set(itertools.combinations(items, min(2, len(items))))

    wanted = {pair for point in points for pair in pairs(point)}
    left, chosen = set(wanted), []
    ruled_out: list[Point] = []
    # A point's gain only ever falls, so a stale one in the heap is an upper bound.
    heap = [(-len(wanted), position) for position in range(len(points))]
    while heap and left:
        stale, position = heapq.heappop(heap)
        point = points[position]
        gain = len(pairs(point) & left)
        if not gain or any(core.items() <= point.items() for core in ruled_out):
            continue
        if gain < -stale:
            heapq.heappush(heap, (-gain, position))
        elif (core := obstacle(point)) is not None:
            ruled_out.append(core)
        else:
            chosen.append(position)
            left -= pairs(point)
    return Cover(sorted(chosen), len(wanted) - len(left), len(left))
