"""Evidence for a bisect with --metric: a stack is bad when its median is beyond a limit."""

import dataclasses
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from torchmatrix.analysis.search.evidence import Evidence, Tally, describe
from torchmatrix.analysis.search.lab import Stack
from torchmatrix.analysis.search.ledger import Ledger
from torchmatrix.analysis.search.question import Question, Stopped, Tolerance, Verdict
from torchmatrix.model.results import Status, Trial
from torchmatrix.util.errors import UsageError

BUILT_IN = ("seconds", "memory")
_END_RUNS = 5
_MOST_RUNS = 20
# No timing or memory reading is steadier than this, whatever a few runs suggest.
_LEAST_NOISE = 0.01
_USUAL_TOLERANCE = {True: Tolerance(0.1, relative=True), False: Tolerance(1e-6, relative=True)}


def readings(trials: Sequence[Trial], name: str) -> list[float]:
    """Return a metric's values in the passing trials that had the machine to themselves.

    A value that is not finite is returned as infinity.
    """
    values = []
    for trial in trials:
        built_in = {"seconds": trial.seconds, "memory": trial.peak_memory}
        reported = {**built_in, **trial.metrics}
        if trial.status is Status.PASS and not trial.crowded and name in reported:
            value = reported[name]
            values.append(math.inf if value is None else float(value))
    return values


def _spread(values: Sequence[float]) -> float:
    """Estimate the standard deviation in a way that one slow run does not inflate."""
    finite = [value for value in values if math.isfinite(value)]
    if len(finite) < 2:
        return 0.0
    middle = statistics.median(finite)
    return 1.4826 * statistics.median(abs(v - middle) for v in finite) or statistics.stdev(finite)


def _chance_of(distance: float, error: float) -> float:
    """Return the chance that an estimate with this standard error is `distance` too high.

    This is one tail of Student's t distribution with 4 degrees of freedom.
    """
    if not error or math.isinf(distance):
        return 0.0
    x = distance / math.hypot(distance, 2 * error)
    return 0.5 - x * (3 - x * x) / 4


@dataclass(frozen=True)
class Scale:
    """The limit on a metric: a value is bad if it is more than `margin` away from `good`.

    `direction` is 1 if higher values are bad, -1 if lower ones are, and 0 if both are.
    """

    good: float
    margin: float
    direction: int
    noise: float


class Measurements(Evidence):
    """Evidence from a metric. A stack is undecided while its median is too near the limit."""

    certain = True

    def __init__(self, ledger: Ledger, question: Question) -> None:
        super().__init__(ledger, lambda _: False)
        self._name = str(question.metric)
        self._question = question
        self._built_in = self._name in BUILT_IN
        good, bad = self._measure_ends(_END_RUNS)
        # Five runs say too little of a noise that is not small beside what is looked for.
        if (
            6 * max(map(_spread, (good, bad)))
            > abs(statistics.median(bad) - statistics.median(good))
            > 0
            and not self._built_in
        ):
            good, bad = self._measure_ends(_MOST_RUNS)
        centre, other = statistics.median(good), statistics.median(bad)
        if math.isinf(centre):
            raise Stopped(f"{self._name} is not finite on the good end.", Verdict.ALWAYS_FAILS, 1)
        noise = max(_spread(good), _LEAST_NOISE * abs(centre) if self._built_in else 0)
        tolerance = question.tolerance or _USUAL_TOLERANCE[self._built_in]
        margin = tolerance.amount * (abs(centre) if tolerance.relative else 1)
        difference = other - centre
        if question.tolerance is None:
            # Halfway blames the largest step, and keeps both ends far from the limit.
            halfway = abs(difference) / 2 if math.isfinite(difference) else 0
            margin = max(margin, halfway, 0 if abs(difference) > 3 * noise else 3 * noise)
        beyond = abs(difference) > margin and math.isfinite(difference)
        direction = 1 if self._built_in else (1 if difference > 0 else -1) if beyond else 0
        self.scale = Scale(centre, margin, direction, noise)
        self._good_runs = len(good)

    def _measure_ends(self, runs: int) -> tuple[list[float], list[float]]:
        """Measure the two ends in turns, so that a machine that slows down affects both alike."""
        ends = {"bad": self._question.bad, "good": self._question.good}
        for wanted in range(1, runs + 1):
            for side, stack in ends.items():
                while len(self.readings(stack)) < wanted:
                    if obstacle := self._obstacle(stack):
                        self._refuse(side, stack, obstacle)
                    self.ledger.run(stack, alone=True)
        return self.readings(ends["good"]), self.readings(ends["bad"])

    def _refuse(self, side: str, stack: Stack, obstacle: str) -> None:
        passes = [trial for trial in self.ledger.of(stack) if trial.status is Status.PASS]
        if passes and not self.readings(stack):
            names = ", ".join([*BUILT_IN, *passes[-1].metrics])
            raise UsageError(
                f"the workload prints no line 'METRIC {self._name}=...' on the {side} end",
                f"choose from: {names}",
            )
        raise Stopped(f"--metric needs runs that pass, and the {side} end has none; {obstacle}")

    def readings(self, stack: Stack) -> list[float]:
        """Return the stack's values of the metric so far."""
        return readings(self.ledger.of(stack), self._name)

    def _obstacle(self, stack: Stack) -> str | None:
        trials = [t for t in self.ledger.of(stack) if not (t.crowded and t.status is Status.PASS)]
        others = [trial for trial in trials if not readings([trial], self._name)]
        if self.ledger.installable(stack) and len(others) < 2 + 2 * len(self.readings(stack)):
            return None
        return (
            f"prints no {self._name}" if others[-1].status is Status.PASS else describe(others[-1])
        )

    def _offset(self, stack: Stack) -> float:
        """Return how far the stack's median is from the good end's, in the bad direction."""
        offset = statistics.median(self.readings(stack)) - self.scale.good
        either = not self.scale.direction or math.isinf(offset)
        return abs(offset) if either else offset * self.scale.direction

    def risk(self, stack: Stack) -> float:
        if stack == self._question.good:
            # It is the reference, whatever the noise.
            return 0.0
        values = self.readings(stack)
        noise = max(self.scale.noise, _spread(values))
        if len(values) < max(self._question.least_passes, 3 if noise else 2):
            return 0.5
        # A median is a quarter less precise than a mean.
        error = 1.25 * noise / math.sqrt(len(values))
        error = math.hypot(error, 1.25 * self.scale.noise / math.sqrt(self._good_runs) / 2)
        return _chance_of(abs(self._offset(stack) - self.scale.margin), error)

    def tally(self, stack: Stack) -> Tally:
        if self.risk(stack) > self.allowed / 2:
            unclear = len(self.readings(stack)) >= 2 * _MOST_RUNS
            reason = f"its {self._name} is too near the limit to tell, given the noise"
            return Tally(obstacle=reason if unclear else self._obstacle(stack))
        offset = 0.0 if stack == self._question.good else self._offset(stack)
        # In a steady number, a change either way is drift, and could hide the one looked for.
        if -offset > self.scale.margin and not self.scale.noise:
            return Tally(obstacle=f"its {self._name} has moved the other way")
        return Tally(failures=1) if offset > self.scale.margin else Tally(passes=1)

    def failure(self, stack: Stack) -> Trial:
        value = statistics.median(self.readings(stack))
        now = f"{value:.9g}" if math.isfinite(value) else "not finite"
        root = f"{self._name} is {now}, against {self.scale.good:.9g} on the good end"
        passes = (trial for trial in self.ledger.of(stack) if trial.status is Status.PASS)
        return dataclasses.replace(next(passes), kind="metric", root=root)

    def needs_machine(self) -> bool:
        return True

    def summary(self) -> dict[str, object]:
        """Return the metric's name and its limit, for the report."""
        return {"name": self._name, **vars(self.scale)}
