"""Checking both ends before any search: is there a failure, and is it on one side only?"""

from typing import NoReturn

from torchmatrix.results import Status
from torchmatrix.search import failures
from torchmatrix.search.evidence import ROUGHLY, Evidence, Refusals
from torchmatrix.search.lab import Stack
from torchmatrix.search.ledger import Ledger
from torchmatrix.search.metric import Measurements
from torchmatrix.search.question import Question, Stopped, Verdict
from torchmatrix.search.rate import runs_to_rule_out

_SWAPPED = " The good end does fail: are --good and --bad swapped?"


def first_look(ledger: Ledger, question: Question) -> Evidence:
    """Evidence that takes any failure for bad, or the kind that the question names."""
    if question.metric:
        return Measurements(ledger, question)
    is_bad = (
        failures.matching(question.match, ledger.lab) if question.match else failures.is_failure
    )
    return Evidence(ledger, is_bad, question.least_passes)


def check_bad_end(look: Evidence, question: Question) -> Evidence:
    """Evidence about the failure that the bad end shows. Stops the search if it shows none."""
    ledger, bad = look.ledger, question.bad
    if isinstance(look, Measurements):
        _check_measured(look, question)
        return look
    by_resolving = not ledger.installable(bad)
    needed = runs_to_rule_out(question.min_rate, question.confidence)
    while not (tally := look.tally(bad)).failures and not tally.obstacle:
        if tally.passes >= needed:
            _never_fails(look, question)
        look.test(bad)
    if absent := next((t for t in ledger.of(bad) if t.kind == "no-nightly"), None):
        raise Stopped(f"The bad end does not exist: {absent.reason}.")
    if refusal := next((t for t in ledger.of(bad) if t.status is Status.INCOMPATIBLE), None):
        is_bad = failures.like(refusal, ledger.lab)
        if question.match:
            is_bad = failures.matching(question.match, ledger.lab, Status.INCOMPATIBLE)
        if is_bad(refusal):
            return Refusals(ledger, is_bad, by_resolving)
    if tally.obstacle:
        if question.match and (failure := failures.commonest(ledger.of(bad), ledger.lab)):
            raise Stopped(
                f"--match finds nothing in the bad end's log. It fails with: {failure.root}"
            )
        raise Stopped(f"The bad end cannot be used; {tally.obstacle.rstrip('.')}.")
    return focused(look, question, bad)


def focused(look: Evidence, question: Question, stack: Stack) -> Evidence:
    """Evidence about the very failure that this stack shows."""
    example = failures.commonest(look.ledger.of(stack), look.lab)
    if question.match or question.metric or example is None:
        return look
    return Evidence(look.ledger, failures.like(example, look.lab), question.least_passes)


def patience(question: Question) -> int:
    """Runs in which a failure that is worth a search shows twice."""
    return 2 * runs_to_rule_out(question.min_rate, question.confidence)


def check_good_end(evidence: Evidence, question: Question) -> bool:
    """Whether it can be used. Stops the search if it has the failure as well."""
    state = evidence.fails(question.good, 0.5)
    if not state and not evidence.reproduces(question.bad, patience(question)):
        raise Stopped(
            f"The bad end failed once in {patience(question)} runs, which is too rare to follow; "
            "a lower --min-rate allows more runs."
        )
    if state is not None:
        state = evidence.fails(question.good, ROUGHLY)
    if state:
        tallies = {"good": evidence.tally(question.good), "bad": evidence.tally(question.bad)}
        counts = " and ".join(
            f"the {side} one in {t.failures} of {t.failures + t.passes}"
            for side, t in tallies.items()
        )
        flaky = f", {counts} runs" if any(tally.passes for tally in tallies.values()) else ""
        advice = _advice(evidence, question)
        raise Stopped(f"Both ends fail in the same way{flaky}.{advice}", Verdict.ALWAYS_FAILS, 1)
    return state is not None


def without_good_end(evidence: Evidence, question: Question) -> NoReturn:
    """The verdict when the good end cannot be used, and nothing else passed either."""
    obstacle = str(evidence.tally(question.good).obstacle).rstrip(".")
    if any(map(failures.is_failure, evidence.ledger.of(question.good))):
        reason = f"Nothing that was tried passes. The good end {obstacle}."
        raise Stopped(reason + _advice(evidence, question), Verdict.ALWAYS_FAILS, 1)
    raise Stopped(f"The good end cannot be used; {obstacle}.")


def _advice(evidence: Evidence, question: Question) -> str:
    kinds = {t.kind for end in (question.good, question.bad) for t in evidence.ledger.of(end)}
    if kinds & {"missing-module", "missing-command"}:
        return " It lacks a package: add it with --requires."
    return " Try a --good that is further from --bad."


def _never_fails(look: Evidence, question: Question) -> NoReturn:
    passes = look.tally(question.bad).passes
    swapped = look.fails(question.good, 0.5)
    raise Stopped(
        f"The bad end passed all of {passes} runs, which rules out a failure rate of "
        f"{question.min_rate * 100:g}% or more (--min-rate).{_SWAPPED if swapped else ''}",
        Verdict.NEVER_FAILS,
        1 - (1 - question.min_rate) ** passes,
    )


def _check_measured(look: Measurements, question: Question) -> None:
    state = look.fails(question.bad)
    if state:
        return
    told = f"On the bad end {look.failure(question.bad).root}"
    if state is None:
        raise Stopped(
            f"{told}: too near the limit to tell, given the noise; try a smaller --tolerance."
        )
    raise Stopped(
        f"{told}: not worse by more than {look.scale.margin:.3g} (--tolerance, or the noise).",
        Verdict.NEVER_FAILS,
        1 - look.risk(question.bad),
    )
