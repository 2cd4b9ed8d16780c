"""Checking a pass before it is shown as green, and a stack before it is recommended."""

from collections.abc import Sequence

from torchmatrix.model.results import Result, Run, Status

# No chance failure is outweighed by fewer passes than this, whatever the rule that weighs them.
_FEWEST_PASSES = 3


def doubt_about_pass(result: Result) -> str | None:
    """Return why a result with the status `pass` is not to be relied on, if it is not."""
    if not result.runs or result.failures:
        return f"it has {result.runs} runs, of which {result.failures} failed"
    if result.failed_before:
        return "the very same trial has failed before"
    not_finite = (name for name, value in result.metrics.items() if value is None)
    return next((f"its {name} is not finite" for name in not_finite), None)


def doubt_about_recommending(result: Result, history: Sequence[tuple[Result, Run]]) -> str | None:
    """Return a reason not to recommend a pass, given all results of its workload on its stack.

    Each failure needs a later pass on the same host and tier. That pass has to be of a trial that
    has changed since, or to have been repeated.
    """
    for position, (failed, its_run) in enumerate(history):
        later = [
            each
            for each, run in (history[position + 1 :] if failed.status.failed else ())
            if each.status is Status.PASS
            and each.tier == failed.tier
            and failed.command_key in (None, each.command_key)
            and run.host_of(each)["name"] == its_run.host_of(failed)["name"]
        ]
        changed = any(not each.trial_key or each.trial_key != failed.trial_key for each in later)
        repeated = sum(each.runs for each in later) >= _FEWEST_PASSES
        if failed.status.failed and not changed and not repeated:
            return f"the failure in result {failed.id} stands against it"
    return doubt_about_pass(result)
