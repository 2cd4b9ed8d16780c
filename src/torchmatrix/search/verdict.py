"""A whole search: both ends, the culprits, a pin, and the evidence for the report."""

import contextlib
import dataclasses
from collections.abc import Iterator

from torchmatrix.results import Status
from torchmatrix.search import ends, failures
from torchmatrix.search.evidence import Evidence
from torchmatrix.search.inquiry import Case, inquire
from torchmatrix.search.lab import Lab, named_changes
from torchmatrix.search.ledger import Ledger
from torchmatrix.search.metric import Measurements
from torchmatrix.search.question import Answer, Pin, Question, Stopped, Verdict
from torchmatrix.search.suspects import suspects
from torchmatrix.search.sweep import sweep


def search(lab: Lab, question: Question) -> Answer:
    """Who is to blame for the difference between the two stacks."""
    ledger = Ledger(lab, question.max_runs)
    evidence = Evidence(ledger, failures.is_failure)
    try:
        evidence = ends.first_look(ledger, question)
        evidence.allowed = (1 - question.confidence) / 2
        if question.every_transition:
            answer = sweep(evidence, question)
        else:
            evidence = ends.check_bad_end(evidence, question)
            answer = inquire(question, lambda _: _the_ends(evidence, question))
    except Stopped as stopped:
        answer = stopped.answer
    if answer.culprits and not question.every_transition:
        pin = _pin(evidence, question, answer)
        doubted = suspects(evidence, question, answer)
        cleared = tuple(axis for axis in answer.cleared if axis not in doubted)
        answer = dataclasses.replace(answer, pin=pin, cleared=cleared, suspects=doubted)
    return _with_evidence(answer, evidence, question)


def _the_ends(evidence: Evidence, question: Question) -> Iterator[Case]:
    # On a single axis, a good end that cannot be used is stepped around like any other value.
    several = len(named_changes(question.good, question.bad)) > 1
    if not ends.check_good_end(evidence, question) and several:
        ends.without_good_end(evidence, question)
    yield evidence, question.good, question.bad


def _pin(evidence: Evidence, question: Question, answer: Answer) -> Pin | None:
    """Best on the user's own bad stack; failing that, on the nearest good one."""
    values: dict[str, str] = {}
    for culprit in answer.culprits:
        if not values.keys() & set(culprit.partners):
            values[culprit.axis] = culprit.good
    judge = evidence

    def pins() -> Iterator[Pin]:
        yield Pin(values, question.bad | values)
        more = values | {a: question.good[a] for a in suspects(judge, question, answer)}
        yield Pin(more, question.bad | more)
        if len(values) == 1:
            yield Pin(values, answer.culprits[0].good_stack)

    # Installing is not enough for a pin: the workload has to pass.
    if not isinstance(evidence, Measurements) and evidence.certain:
        evidence = Evidence(evidence.ledger, failures.is_failure)
    risk = evidence.allowed if evidence.rate().failures else 0.5
    for pin in pins():
        with contextlib.suppress(Stopped):
            if evidence.fails(pin.stack, max(risk, 1 - question.confidence)) is False:
                return pin
    return None


def _with_evidence(answer: Answer, evidence: Evidence, question: Question) -> Answer:
    ledger = evidence.ledger
    states = {stack: evidence.state(stack) for stack in list(ledger.trials)}
    shown = [c.failure for c in answer.culprits] or [
        evidence.failure(stack) for stack in (question.bad, *states) if states.get(stack) == "bad"
    ]
    rate = evidence.rate()
    last = [trials[-1] for trials in ledger.trials.values() if trials]
    erred = any(trial.status is Status.ERROR for trial in last)
    return dataclasses.replace(
        answer,
        failure=next(iter(shown), None),
        rate=(0, 0) if evidence.certain else (rate.failures, rate.failures + rate.passes),
        measure=evidence.summary() if isinstance(evidence, Measurements) else None,
        states={stack: state for stack, state in states.items() if state},
        trials={s: trials for s, trials in ledger.trials.items() if trials or states[s]},
        faulted=answer.faulted or (erred and answer.verdict is Verdict.INCONCLUSIVE),
    )
