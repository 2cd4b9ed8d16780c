"""A quick run of the simulation that `nox -s simulate` runs at length."""

import dataclasses
import statistics

import bisect_worlds
import hostile
import pytest

from torchmatrix.analysis import verdict_checks
from torchmatrix.diagnose.identity import Failure


@pytest.mark.parametrize("kind", hostile.KINDS)
def test_no_false_claim_and_most_worlds_get_their_answer(kind):
    outcomes = list(map(hostile.KINDS[kind], range(600)))
    scores = dict(hostile.scores(outcomes))
    assert scores["deterministic"].false == 0
    # So few worlds measure a share of about 2% only roughly.
    assert scores["flaky"].false <= 2 * scores["flaky"].allowed
    assert statistics.fmean(each.is_right for each in outcomes) >= hostile.LEAST_RIGHT


@pytest.mark.parametrize("kind", hostile.KINDS)
def test_the_worlds_catch_a_product_that_ignores_where_a_failure_surfaced(kind, monkeypatch):
    monkeypatch.setattr(Failure, "_surfaced_elsewhere", lambda *_: False)
    outcomes = map(hostile.KINDS[kind], range(2000))
    assert any(each.false_claim and not each.is_flaky for each in outcomes)


def test_the_worlds_catch_an_axis_that_is_cleared_unseen(monkeypatch):
    def clear_all(answer, question, _):
        return dataclasses.replace(answer, cleared=(*answer.cleared, *answer.suspects))

    monkeypatch.setattr(verdict_checks, "checked_answer", clear_all)
    said = (each.false_claim or "" for each in map(bisect_worlds.outcome, range(2000)))
    assert any("is cleared" in claim for claim in said)
