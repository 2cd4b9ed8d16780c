"""The one rule for which result stands, when a workload has run on a stack more than once.

`merge`, `newest`, `works` and `upgrade` all go by it. A later result replaces an earlier one from
the same host, runtime, tier and command. A failure is replaced by a pass only if the script or the
host has changed since, or if the passes are too many to be luck. Of what is left, the worst stands.
"""

import dataclasses
import math
from collections.abc import Hashable, Iterable, Sequence

from torchmatrix.model.results import TIERS, Result, Run, Status, Trial

_BY_CHANCE = 0.05
_WORST_FIRST = (Status.FAIL, Status.FLAKY, Status.INCOMPATIBLE, Status.PASS)


def passes_rule_out(failures: int, runs: int, passes: int) -> bool:
    """Return whether these later passes in a row are too many for an unchanged failure rate.

    This is Fisher's exact test. It takes 4 passes after 3 failures of 3, and 20 after 1 of 1.
    """
    return math.comb(runs, failures) < _BY_CHANCE * math.comb(runs + passes, failures)


def unexplained_failures(history: Sequence[Trial]) -> list[Trial]:
    """Return the failures among one trial's runs, unless the passes since then rule them out."""
    failed = [number for number, trial in enumerate(history, 1) if trial.status is Status.FAIL]
    if not failed or passes_rule_out(len(failed), failed[-1], len(history) - failed[-1]):
        return []
    return [history[number - 1] for number in failed]


def is_weaker(later: Result, earlier: Result) -> bool:
    """Return whether a result ran on a lower tier, and so says nothing of the other's."""
    return TIERS.index(later.tier) < TIERS.index(earlier.tier)


def is_lucky(passed: Result, failed: Result) -> bool:
    """Return whether a pass is of the very trial that failed, and too short to outweigh that."""
    if not (passed.trial_key and failed.trial_key):
        # The trial is not known of results in format 1. Ruling out one in n takes about 3n passes.
        return failed.status is Status.FLAKY and passed.runs * failed.failures < 3 * failed.runs
    is_same = passed.trial_key == failed.trial_key
    return is_same and not passes_rule_out(failed.failures, failed.runs, passed.runs)


def latest_of_each_place(results: Iterable[tuple[Result, Run]]) -> list[Result]:
    """Return the result that stands for each host, runtime, tier and command.

    The results must be given oldest first.
    """
    places: dict[Hashable, list[Result]] = {}
    next_command: dict[Hashable, str | None] = {}
    for result, run in reversed(list(results)):
        place = (run.host_of(result)["name"], run.runtime, result.tier)
        # Format 1 did not keep the command, which is then taken to be that of the next result.
        if result.command_key is not None:
            next_command[place] = result.command_key
        places.setdefault((place, next_command.get(place)), []).insert(0, result)
    return list(map(_latest, places.values()))


def worst(results: Sequence[Result]) -> Result:
    """Return the result that stands for several places: the worst, and of equals the latest."""
    latest_first = sorted(results, key=lambda result: result.date)[::-1]
    return min(
        (result for result in latest_first if result.status.tells),
        key=lambda r: (_WORST_FIRST.index(r.status), r.expected, -TIERS.index(r.tier)),
        default=latest_first[0],
    )


def _latest(results: Sequence[Result]) -> Result:
    """Return the last result that is evidence, or the failure that lucky passes came after."""
    telling = [result for result in results if result.status.tells] or results
    last = telling[-1]
    if last.status is not Status.PASS:
        return last
    passes = 0
    for result in reversed(telling):
        if result.status.failed:
            since = dataclasses.replace(last, runs=passes)
            if last.failed_before or is_lucky(since, result):
                return dataclasses.replace(result, status=Status.FLAKY, runs=result.runs + passes)
            break
        # A reused result has no trial that an earlier one did not have.
        passes = max(passes, last.runs) if result.reused else passes + result.runs
    if last.failed_before:
        runs = last.runs + last.failed_before
        return dataclasses.replace(
            last, status=Status.FLAKY, runs=runs, failures=last.failed_before
        )
    return last
