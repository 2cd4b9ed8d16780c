"""A lab with no machine behind it, for driving the search in benchmarks and tests."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from torchmatrix.analysis.search import Change, Lab, Stack
from torchmatrix.model.results import Status, Trial

RUN_SECONDS = 2.0
INSTALL_SECONDS = 25.0
PASS = Trial(Status.PASS, seconds=RUN_SECONDS)
FAIL = Trial(Status.FAIL, "assertion", "AssertionError: the bug", seconds=RUN_SECONDS)


@dataclass(frozen=True)
class Outcome:
    """An answer, judged by its world's truth. `confidence` is None where it claims nothing."""

    is_flaky: bool
    false_claim: str | None
    is_right: bool
    confidence: float | None


class SimulatedLab(Lab):
    """`axes` has the values of each axis in order, and `world` gives a stack's next trial."""

    def __init__(self, axes: Mapping[str, Sequence[str]], world: Callable[[Stack], Trial]) -> None:
        self.axes = axes
        self.world = world
        self.ran: dict[Stack, list[Trial]] = {}

    @property
    def runs(self) -> int:
        return sum(map(len, self.ran.values()))

    @property
    def seconds(self) -> float:
        return len(self.ran) * INSTALL_SECONDS + self.runs * RUN_SECONDS

    def values(self, change: Change, stack: Stack) -> Sequence[str]:
        values = self.axes[change.axis]
        good, bad = values.index(change.good), values.index(change.bad)
        return values[good : bad + 1] if good < bad else values[bad : good + 1][::-1]

    def run(self, stack: Stack, *, alone: bool) -> Trial:
        self.ran.setdefault(stack, []).append(self.world(stack))
        return self.ran[stack][-1]

    def recall(self, stack: Stack) -> list[Trial]:
        return self.ran.get(stack, [])

    def remembered(self, axis: str) -> list[str]:
        return [stack[axis] for stack in self.ran if axis in stack]

    def setup_seconds(self, stack: Stack) -> float:
        return 0.0 if stack in self.ran else INSTALL_SECONDS
