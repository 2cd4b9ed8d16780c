"""The check of a verdict, given claims that the search and the sorting would never make."""

import dataclasses

import pytest
from samples import A100, ON_GPU, failure, result, run
from simulated import FAIL, PASS, SimulatedLab

from torchmatrix.analysis import verdict_checks
from torchmatrix.analysis.search import Question, Stack, Verdict, search
from torchmatrix.analysis.search.question import Pin, Tolerance
from torchmatrix.analysis.upgrade.document import Entry, document
from torchmatrix.analysis.upgrade.sides import Limits, Side
from torchmatrix.analysis.upgrade.sorting import FIXED, UNCHANGED, Change
from torchmatrix.model.results import NotHonoured, Status
from torchmatrix.report.verdict import verdict

QUESTION = Question(Stack({"a": "0", "b": "0"}), Stack({"a": "4", "b": "1"}))
ELSEWHERE = dataclasses.replace(FAIL, root="AssertionError: another thing entirely")


def stack(a, b=0):
    return Stack({"a": str(a), "b": str(b)})


@pytest.fixture
def searched():
    """A true answer, that a 3 is to blame, and the lab that has its trials."""
    values = {"a": list("01234"), "b": list("01")}
    lab = SimulatedLab(values, lambda s: FAIL if int(s["a"]) >= 3 else PASS)
    return search(lab, QUESTION), lab


def with_culprit(answer, **changes):
    return dataclasses.replace(answer, culprits=(dataclasses.replace(*answer.culprits, **changes),))


def test_a_true_answer_stands(searched):
    answer, lab = searched
    assert verdict_checks.checked_answer(answer, QUESTION, lab) == answer
    assert (answer.verdict, answer.cleared) == ("found", ("b",))


@pytest.mark.parametrize(
    ("a", "trials", "missing"),
    [
        (2, [], "a 2 was not seen to pass"),
        (2, [PASS, FAIL], "a 2 was not seen to pass"),
        (2, [ELSEWHERE], "a 2 was not seen to pass"),
        (3, [PASS], "a 3 was not seen to have the failure"),
        (3, [ELSEWHERE], "a 3 was not seen to have the failure"),
    ],
)
def test_a_culprit_needs_a_pass_and_the_failure_of_the_bad_end(searched, a, trials, missing):
    answer, lab = searched
    lab.ran[stack(a)] = trials
    checked = verdict_checks.checked_answer(answer, QUESTION, lab)
    assert (checked.verdict, checked.culprits, checked.confidence) == ("inconclusive", (), 0)
    assert missing in checked.reason


def test_a_culprit_is_the_value_that_its_stack_had(searched):
    answer, lab = searched
    assert (
        verdict_checks.checked_answer(with_culprit(answer, bad="4"), QUESTION, lab).culprits == ()
    )


def test_values_between_good_and_bad_make_it_a_range(searched):
    answer, lab = searched
    wide = with_culprit(answer, good="0", good_stack=stack(0))
    checked = verdict_checks.checked_answer(wide, QUESTION, lab)
    assert (checked.verdict, list(checked.untested)) == ("range", ["1", "2"])


def test_an_axis_is_cleared_only_where_the_failure_was_seen_at_its_good_value(searched):
    answer, lab = searched
    checked = verdict_checks.checked_answer(
        dataclasses.replace(answer, cleared=("a", "b")), QUESTION, lab
    )
    assert (checked.cleared, list(checked.suspects)) == (("b",), ["a"])


def test_what_moved_with_a_culprit_is_named(searched):
    answer, lab = searched
    lab.ran[stack(3, 1)] = [FAIL]
    both = dataclasses.replace(
        with_culprit(answer, bad_stack=stack(3, 1)), cleared=(), trials=dict(lab.ran)
    )
    checked = verdict_checks.checked_answer(both, QUESTION, lab)
    assert checked.culprits[0].moved_with == checked.not_separated == ("b",)


def test_a_pin_has_to_have_passed(searched):
    answer, lab = searched
    pinned = dataclasses.replace(answer, pin=Pin({"a": "4"}, QUESTION.bad))
    assert verdict_checks.checked_answer(pinned, QUESTION, lab).pin is None


@pytest.mark.parametrize("claim", [Verdict.NEVER_FAILS, Verdict.ALWAYS_FAILS, Verdict.FOUND])
def test_a_verdict_on_the_ends_needs_their_trials(searched, claim):
    answer, lab = searched
    false = dataclasses.replace(answer, verdict=claim, culprits=())
    assert verdict_checks.checked_answer(false, QUESTION, lab).verdict == "inconclusive"


def test_an_end_that_was_not_installed_as_described_is_not_said_never_to_fail():
    lab = SimulatedLab({"a": list("01234"), "b": list("01")}, lambda _: PASS)
    answer, left_out = search(lab, QUESTION), [NotHonoured("lib 1.0", "not installed")]
    assert verdict_checks.checked_answer(answer, QUESTION, lab).verdict == "never-fails"
    assert verdict_checks.checked_answer(answer, QUESTION, lab, left_out).verdict == "inconclusive"


def said_to_be(change, before, after, limits=Limits()):  # noqa: B008
    fine = Side(result({}, "fine"))
    entries = [
        Entry("fine", {}, fine, fine, Change(UNCHANGED)),
        Entry("smoke", {}, Side(before), Side(after), Change(change)),
    ]
    return document(entries, ["old", "new"], "auto", limits)


@pytest.mark.parametrize(
    ("before", "after", "missing"),
    [
        (result({}), failure({}), "not seen before"),
        (failure({}, place="my.py:1"), failure({}, place="my.py:2"), "not seen before"),
        (failure({}, tests_passed=1), failure({}, tests_passed=1), "suite fails on both sides"),
        (result({}, tests_passed=2), result({}, tests_passed=1), "2 of its tests passed before"),
        (result({}), result({}, status=Status.SKIPPED), "no result on one side"),
        (result({}), result({}, runs=0), "it has 0 runs"),
        (result({}), result({}, failed_before=1), "has failed before"),
        (result({}, **ON_GPU), result({}, device="gpu", tier="reduced"), "on a lower one"),
        (result({}), result({}, metrics={"loss": None}), "loss is not finite"),
        (result({}, metrics={"loss": 1}), result({}), "no longer reports loss"),
    ],
)
def test_safe_needs_its_evidence_whatever_the_sorting_says(before, after, missing):
    found = said_to_be(UNCHANGED, before, after)
    assert found["verdict"] == "incomplete"
    assert missing in " ".join(found["missing_evidence"])


@pytest.mark.parametrize(
    ("metrics", "expected"),
    [
        (({"x": 1}, {"x": 1.04}), "safe"),
        (({"x": 1}, {"x": 1.06}), "incomplete"),
        (({}, {}), "incomplete"),
    ],
)
def test_a_tolerance_needs_a_metric_that_is_within_it(metrics, expected):
    sides = (result({}, metrics=each) for each in metrics)
    assert said_to_be(UNCHANGED, *sides, Limits(Tolerance(0.05, True)))["verdict"] == expected


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (failure({}), result({}), "fixed"),
        (failure({}, **ON_GPU), result({}), "not-tested"),
        (failure({}, trial_key="k"), result({}, trial_key="k"), "not-tested"),
    ],
)
def test_fixed_needs_its_evidence_too(before, after, expected):
    assert said_to_be(FIXED, before, after)["changes"][0]["change"] == expected


def test_a_failure_stands_against_a_recommendation_until_its_own_tier_passes():
    history = run(failure({}, **ON_GPU), result({}), result({}, **ON_GPU), host=A100)
    pairs = [(each, history) for each in history.results]
    assert "0000000a.1 stands" in verdict_checks.doubt_about_recommending(
        history.results[1], pairs[:2]
    )
    assert verdict_checks.doubt_about_recommending(history.results[2], pairs) is None


@pytest.mark.parametrize("doubt", [{"failed_before": 2}, {"metrics": {"loss": None}}, {"runs": 0}])
def test_the_badge_is_not_green_for_a_pass_in_doubt(doubt):
    assert verdict(run(result({}, **ON_GPU))).tone == "good"
    said = verdict(run(result({}, **ON_GPU, **doubt)))
    assert (said.words, said.tone) == ("1 pass in doubt", "open")
