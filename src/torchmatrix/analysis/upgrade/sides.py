"""Comparing the metrics and the running time of a workload before and after an upgrade."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torchmatrix.analysis.search.question import Tolerance
from torchmatrix.analysis.search.rate import chance_of_excess
from torchmatrix.model.results import Result, Status, Trial

SECONDS = "seconds"
BY_CHANCE = 0.05
MOST_RUNS_ALONE = 15
_LEAST_DRIFT = 1e-6
_RUNS_TO_MEASURE_NOISE = 3
_LEAST_SLOWDOWN, _LEAST_SECONDS = 0.2, 0.25


@dataclass(frozen=True)
class Side:
    """A workload's result before or after an upgrade, with its trials if they are available."""

    result: Result
    trials: Sequence[Trial] = ()

    def readings(self, name: str, crowded_too: bool = False) -> list[float]:
        """Return a metric's values in the passing trials, with infinity for any not finite.

        Running times that were taken beside other work, or by an earlier command, are left out
        unless `crowded_too` is set.
        """
        passes = [trial for trial in self.trials if trial.status is Status.PASS]
        if not self.trials and self.result.runs > self.result.failures:
            passes = [self.result]
        if name == SECONDS and name not in self.result.metrics:
            if self.trials and not crowded_too:
                passes = [
                    t for t in self.trials[self.result.reused_runs :] if t.status is Status.PASS
                ]
            return [t.seconds for t in passes if t.seconds and (crowded_too or not t.crowded)]
        values = (trial.metrics[name] for trial in passes if name in trial.metrics)
        return [math.inf if value is None else value for value in values]


@dataclass(frozen=True)
class Limits:
    """The drift and the slowdown beyond which a change is a regression.

    Without a limit, a change is only reported. A metric that says which direction is better needs
    no limit: it may get worse by a fifth, or by `slowdown` if that is set.
    """

    drift: Tolerance | None = None
    slowdown: float | None = None


@dataclass(frozen=True)
class Shift:
    """The medians of a metric before and after, each None if it is not finite.

    `over` says that the change breaks a limit. `doubtful` says that it may: the readings are too
    noisy to tell, or were never finite.
    """

    metric: str
    before: float | None
    after: float | None
    over: bool
    doubtful: bool = False


def looks_slower(before: Side, after: Side, limits: Limits, crowded_too: bool) -> bool:
    """Return whether the workload got slower by more than start-up noise could explain.

    Every run after has to be slower than every run before, unless `crowded_too` is set. Then only
    the medians are compared, and times that were taken beside other work count too.
    """
    old, new = (side.readings(SECONDS, crowded_too) for side in (before, after))
    if not old or not new:
        return False
    least = _LEAST_SLOWDOWN if limits.slowdown is None else min(limits.slowdown, _LEAST_SLOWDOWN)
    lost = statistics.median(new) - statistics.median(old)
    return lost > max(_LEAST_SECONDS, least * statistics.median(old)) and (
        crowded_too or min(new) > max(old)
    )


def shifts(before: Side, after: Side, limits: Limits) -> Iterator[Shift]:
    """Yield each metric that has clearly moved or that may break a limit, and a slowdown."""
    for name in {**before.result.metrics, **after.result.metrics}:
        old, new = before.readings(name), after.readings(name)
        # A value that was not finite before the upgrade does not take a metric's direction away.
        is_finite = math.inf not in new and any(map(math.isfinite, old))
        if name in directed(before, after) and is_finite:
            shift = _worsening(name, before, after, limits)
        else:
            shift = _drift(name, old, new, limits)
        yield from [shift] if shift else []
    if SECONDS not in before.result.metrics and (slowdown := _slowdown(before, after, limits)):
        yield slowdown


def directed(before: Side, after: Side) -> dict[str, str]:
    """Return which direction is better for each metric that has one and that both sides report."""
    better = {**before.result.better, **after.result.better}
    return {n: way for n, way in better.items() if before.readings(n) and after.readings(n)}


def _worsening(name: str, before: Side, after: Side, limits: Limits) -> Shift | None:
    """Judge a metric that has a direction, by the runs that had the machine to themselves."""
    alone = [list(side.result.readings_alone.get(name, ())) for side in (before, after)]
    every = [list(filter(math.isfinite, side.readings(name))) for side in (before, after)]
    old, new = alone if all(alone) else every
    centre, other = statistics.median(old), statistics.median(new)
    sign = 1 if directed(before, after)[name] == "lower" else -1
    margin = abs(centre) * (_LEAST_SLOWDOWN if limits.slowdown is None else limits.slowdown)
    if limits.drift:
        margin = min(margin, limits.drift.amount * (abs(centre) if limits.drift.relative else 1))
    is_measured = min(map(len, alone)) >= _RUNS_TO_MEASURE_NOISE
    if (worse_by := sign * (other - centre)) <= margin:
        if is_measured and _could_be_beyond(old, new, worse_by, margin):
            return Shift(name, centre, other, over=False, doubtful=True)
        are_apart = min(new) > max(old) or max(new) < min(old)
        has_moved = is_measured and are_apart and abs(other - centre) > _LEAST_DRIFT * abs(centre)
        return Shift(name, centre, other, over=False) if has_moved else None
    beyond = [(sum(sign * (v - centre) > margin for v in each), len(each)) for each in (new, old)]
    over = is_measured and chance_of_excess(*beyond) <= BY_CHANCE
    return Shift(name, centre, other, over, doubtful=not over)


def _could_be_beyond(old: list[float], new: list[float], worse_by: float, margin: float) -> bool:
    """Return whether noise may hide a worsening beyond the margin that the medians do not show.

    With few runs, that is so if the margin is within two standard errors. After the most runs that
    are made, the medians decide, unless two standard errors are more than the whole margin.
    """
    is_final = min(len(old), len(new)) >= MOST_RUNS_ALONE
    spread = _robust_deviation if is_final else statistics.stdev
    error = 2 * math.sqrt(sum(spread(each) ** 2 / len(each) for each in (old, new)))
    return worse_by + error > margin and not (is_final and error <= margin)


def _robust_deviation(values: list[float]) -> float:
    """Estimate the standard deviation from the median absolute one, which a stall does not move."""
    centre = statistics.median(values)
    return 1.4826 * statistics.median(abs(value - centre) for value in values)


def _drift(name: str, old: list[float], new: list[float], limits: Limits) -> Shift | None:
    if not new:
        return None
    medians = [statistics.median(values) if values else math.inf for values in (old, new)]
    centre, other = (value if math.isfinite(value) else None for value in medians)
    if math.inf in new:
        is_new = bool(old) and math.inf not in old
        return Shift(name, centre, None, over=is_new, doubtful=not is_new)
    if centre is None or other is None:
        return Shift(name, None, other, over=False) if old else None
    drift, lowest, highest = limits.drift, -math.inf, math.inf
    if drift:
        margin = drift.amount * (abs(centre) if drift.relative else 1)
        lowest, highest = centre - margin, centre + margin
    if name == SECONDS and limits.slowdown is not None:
        highest = min(highest, centre * (1 + limits.slowdown))
    are_apart = min(new) > max(old) or max(new) < min(old)
    if lowest <= other <= highest:
        has_moved = are_apart and abs(other - centre) > _LEAST_DRIFT * abs(centre)
        return Shift(name, centre, other, over=False) if has_moved else None
    beyond = [
        sum(value > highest if other > highest else value < lowest for value in values)
        for values in (old, new)
    ]
    over = are_apart or chance_of_excess((beyond[1], len(new)), (beyond[0], len(old))) < BY_CHANCE
    return Shift(name, centre, other, over, doubtful=not over)


def _slowdown(before: Side, after: Side, limits: Limits) -> Shift | None:
    """Return the change in running time, if it is clearly slower or may be beyond the limit.

    Timings that overlap, or that were taken beside other work, make it doubtful.
    """
    is_clear = looks_slower(before, after, limits, crowded_too=False)
    timed_alone = before.readings(SECONDS) and after.readings(SECONDS)
    old, new = (side.readings(SECONDS, crowded_too=not timed_alone) for side in (before, after))
    if not old or not new:
        return None
    centre, other = statistics.median(old), statistics.median(new)
    limit = math.inf if limits.slowdown is None else centre * (1 + limits.slowdown)
    beyond = other > max(limit, centre + _LEAST_SECONDS)
    if not is_clear and not beyond:
        return None
    return Shift(SECONDS, centre, other, over=is_clear and beyond, doubtful=not is_clear)
