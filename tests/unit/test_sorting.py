"""How an upgrade classifies one workload, from made-up results before and after."""

import dataclasses
import statistics

import pytest
from samples import ON_GPU, failure, result

from torchmatrix.analysis.search.question import Tolerance
from torchmatrix.analysis.upgrade.sides import Limits, Shift, Side
from torchmatrix.analysis.upgrade.sorting import sort_pair
from torchmatrix.model.results import Status, Trial

PASSES = result({}, runs=4)
FAILS = failure({}, runs=4, failures=4)
FAILS_OTHERWISE = failure({}, "KeyError: 'weight'", runs=4, failures=4)
INCOMPATIBLE = result({}, status=Status.INCOMPATIBLE, kind="no-wheel", reason="it has no wheel")
FIVE_PERCENT = Limits(Tolerance(0.05, relative=True))
NO_LIMITS = Limits()


def changed(original, **fields):
    return dataclasses.replace(original, **fields)


def flaky(failures, runs=20, like=FAILS):
    return changed(like, status=Status.FLAKY, failures=failures, runs=runs)


def sort(before, after, limits=NO_LIMITS):
    sides = (Side(each) if isinstance(each, Trial) else each for each in (before, after))
    return sort_pair(*sides, limits)


def measured(*values, better=None, crowded=False):
    """Return a side that passed once for each value of its metric x. None is not finite."""
    trials = [Trial(Status.PASS, metrics={"x": value}, crowded=crowded) for value in values]
    finite = [value for value in values if value is not None]
    summary = result(
        {},
        runs=len(values),
        metrics={"x": None if None in values else statistics.median(values)},
        better={"x": better} if better else {},
        readings_alone={"x": finite} if better and not crowded else {},
    )
    return Side(summary, trials)


def timed(*seconds, crowded=False):
    trials = [Trial(Status.PASS, seconds=each, crowded=crowded) for each in seconds]
    return Side(result({}, runs=len(seconds)), trials)


@pytest.mark.parametrize(
    ("before", "after", "expected", "doubtful"),
    [
        (PASSES, PASSES, "unchanged", False),
        (PASSES, FAILS, "regressed", False),
        (PASSES, INCOMPATIBLE, "regressed", False),
        (flaky(2), INCOMPATIBLE, "regressed", False),
        (FAILS, PASSES, "fixed", False),
        (INCOMPATIBLE, PASSES, "fixed", False),
        (FAILS, FAILS, "still-failing", False),
        (INCOMPATIBLE, INCOMPATIBLE, "still-failing", False),
        (FAILS, INCOMPATIBLE, "still-failing", True),
        (INCOMPATIBLE, FAILS, "still-failing", True),
        (INCOMPATIBLE, flaky(2), "flaky", True),
    ],
)
def test_the_two_statuses_decide_the_change(before, after, expected, doubtful):
    change = sort(before, after)
    assert (change.change, change.doubtful) == (expected, doubtful)


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        (FAILS, FAILS_OTHERWISE, "it fails differently; before, exception: RuntimeError: no"),
        (changed(FAILS, place="a.py:1"), changed(FAILS, place="a.py:9"), "no at a.py:1"),
        (
            FAILS,
            changed(FAILS, other_failures=[{"kind": "crash", "root": "Segmentation fault"}]),
            "it fails differently",
        ),
        (changed(FAILS, tests_passed=3), changed(FAILS, tests_passed=3), "fails on both sides"),
    ],
)
def test_an_old_failure_that_may_hide_a_new_one_is_doubtful(before, after, reason):
    change = sort(before, after)
    assert (change.change, change.doubtful) == ("still-failing", True)
    assert reason in change.reason


@pytest.mark.parametrize(
    ("before", "after", "reason"),
    [
        (None, FAILS, "before, it is not in that run"),
        (PASSES, None, "after, it is not in that run"),
        (PASSES, result({}, status=Status.SKIPPED, reason="no GPU"), "after, skipped: no GPU"),
        (result({}, status=Status.ERROR, reason="disk full"), PASSES, "before, error: disk full"),
        (changed(PASSES, command_key="a"), changed(FAILS, command_key="b"), "different commands"),
        (changed(PASSES, tests_passed=5), changed(PASSES, tests_passed=4), "before, and 4 after"),
        (changed(PASSES, tests_passed=5), PASSES, "before, and 0 after"),
        (result({}, **ON_GPU), result({}, device="gpu", tier="reduced"), "on fewer after"),
        (failure({}, **ON_GPU), PASSES, "on the CPU after"),
        (measured(1.0), PASSES, "no longer reports x"),
    ],
)
def test_sides_that_cannot_be_compared_are_not_tested(before, after, reason):
    change = sort(before, after)
    assert change.change == "not-tested"
    assert reason in change.reason


def test_a_result_that_did_not_record_its_command_is_still_compared():
    assert sort(PASSES, changed(FAILS, command_key="b")).change == "regressed"


@pytest.mark.parametrize(("node", "expected"), [("n1", "not-tested"), ("n2", "unchanged")])
def test_two_partitions_are_compared_only_on_different_nodes(node, expected):
    before = result({"partition": "old"}, host={"name": "n1"})
    assert sort(before, result({"partition": "new"}, host={"name": node})).change == expected


@pytest.mark.parametrize(("after", "expected"), [("a.2", "regressed"), ("b.1", "not-tested")])
def test_falling_back_to_the_cpu_is_a_regression_only_within_one_run(after, expected):
    assert sort(result({}, id="a.1", **ON_GPU), result({}, id=after)).change == expected


def test_a_failure_on_a_lower_tier_is_still_a_regression():
    assert sort(result({}, id="a.1", **ON_GPU), failure({}, id="b.1")).change == "regressed"


@pytest.mark.parametrize(
    ("before", "after", "expected", "doubtful"),
    [
        # Against 0 failures in 20, Fisher's test gives 0.024 for 5 failures and 0.053 for 4.
        (result({}, runs=20), flaky(5), "regressed", False),
        (result({}, runs=20), flaky(4), "flaky", True),
        (flaky(5), result({}, runs=20), "fixed", False),
        (flaky(4), result({}, runs=20), "flaky", False),
        (flaky(3), flaky(4), "flaky", False),
        (flaky(3), flaky(12), "regressed", False),
        (flaky(15), flaky(1), "flaky", False),
        (flaky(3), flaky(3, like=FAILS_OTHERWISE), "flaky", True),
        (flaky(3, runs=4), FAILS, "flaky", True),
        (PASSES, changed(PASSES, failed_before=1), "flaky", True),
    ],
)
def test_a_failure_rate_has_to_change_by_more_than_chance(before, after, expected, doubtful):
    change = sort(before, after)
    assert (change.change, change.doubtful) == (expected, doubtful)


@pytest.mark.parametrize(
    ("key", "passes", "expected"), [("same", 3, "flaky"), ("same", 4, "fixed"), ("new", 1, "fixed")]
)
def test_a_trial_that_has_not_changed_needs_several_passes_to_be_fixed(key, passes, expected):
    before = failure({}, runs=3, failures=3, trial_key="same")
    assert sort(before, result({}, runs=passes, trial_key=key)).change == expected


def test_without_a_tolerance_drift_is_only_reported():
    change = sort(measured(1.0, 1.0), measured(9.0, 9.0))
    assert (change.change, change.shifts) == ("unchanged", [Shift("x", 1.0, 9.0, over=False)])


@pytest.mark.parametrize(
    ("before", "after"), [((1.0, 1.0), (1.0 + 1e-9,) * 2), ((1.0, 2.0, 3.0), (2.0, 3.0, 4.0))]
)
def test_rounding_and_overlapping_readings_are_not_drift(before, after):
    assert sort(measured(*before), measured(*after)).shifts == []


@pytest.mark.parametrize(
    ("before", "after", "limits", "expected"),
    [
        (100, 105, FIVE_PERCENT, "unchanged"),
        (100, 106, FIVE_PERCENT, "regressed"),
        (100, 94, FIVE_PERCENT, "regressed"),
        (-100, -104, FIVE_PERCENT, "unchanged"),
        (100, 101, Limits(Tolerance(0.5, relative=False)), "regressed"),
        (100, 100.25, Limits(Tolerance(0.5, relative=False)), "unchanged"),
    ],
)
def test_drift_beyond_the_tolerance_either_way_is_a_regression(before, after, limits, expected):
    change = sort(measured(*[before] * 3), measured(*[after] * 3), limits)
    assert change.change == expected
    assert change.shifts == [Shift("x", before, after, over=expected == "regressed")]


def test_noisy_drift_beyond_the_tolerance_is_doubtful_until_there_are_enough_runs():
    few = sort(measured(100, 100, 120), measured(100, 120, 120), FIVE_PERCENT)
    assert (few.change, few.doubtful) == ("not-tested", True)
    many = sort(measured(*[100] * 9, 120), measured(100, *[120] * 9), FIVE_PERCENT)
    assert many.change == "regressed"


def test_results_without_their_trials_are_compared_by_their_medians():
    change = sort(measured(100).result, measured(110).result, FIVE_PERCENT)
    assert change.shifts == [Shift("x", 100, 110, over=True)]


def test_the_metrics_of_failed_trials_do_not_count():
    trials = [Trial(Status.PASS, metrics={"x": 1.0}), Trial(Status.FAIL, metrics={"x": 9.0})]
    assert Side(flaky(1, runs=2), trials).readings("x") == [1.0]


@pytest.mark.parametrize(
    ("before", "after", "expected", "doubtful"),
    [
        (measured(1.0, 1.0, 1.0), measured(1.0, None, 1.0), "regressed", False),
        (measured(1.0, better="higher"), measured(None, better="higher"), "regressed", False),
        (measured(None), measured(None), "not-tested", True),
        (FAILS, measured(None), "still-failing", True),
        (measured(None), measured(1.0), "unchanged", False),
    ],
)
def test_a_metric_that_is_not_finite_never_counts_as_a_pass(before, after, expected, doubtful):
    change = sort(before, after)
    assert (change.change, change.doubtful) == (expected, doubtful)


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        ([111, 80, 99], [86, 82, 43], "not-tested"),
        ([101, 99, 100], [90, 91, 89], "unchanged"),
        ([90, 100, 110] * 5, [76, 85, 94] * 4 + [85, 85, 9], "unchanged"),
        ([50, 100, 150] * 5, [45, 90, 135] * 5, "not-tested"),
    ],
)
def test_a_median_inside_the_limit_is_not_enough_if_the_noise_is_wide(before, after, expected):
    sides = (measured(*each, better="higher") for each in (before, after))
    assert sort(*sides).change == expected


def test_two_sides_that_disagree_on_a_direction_are_not_tested():
    before, after = measured(*[100] * 3, better="higher"), measured(*[10] * 3, better="lower")
    assert sort(before, after).change == "not-tested"


@pytest.mark.parametrize(("after", "expected"), [(200, "unchanged"), (10, "regressed")])
def test_one_nan_before_does_not_take_a_metrics_direction_away(after, expected):
    sides = (measured(*each, better="higher") for each in ([*[100] * 7, None], [after] * 8))
    assert sort(*sides, FIVE_PERCENT).change == expected


@pytest.mark.parametrize(
    ("better", "after", "limits", "expected"),
    [
        ("higher", 79, NO_LIMITS, "regressed"),
        ("higher", 80, NO_LIMITS, "unchanged"),
        ("higher", 300, FIVE_PERCENT, "unchanged"),
        ("higher", 90, FIVE_PERCENT, "regressed"),
        ("lower", 121, NO_LIMITS, "regressed"),
        ("lower", 10, FIVE_PERCENT, "unchanged"),
        ("lower", 111, Limits(slowdown=0.1), "regressed"),
        ("lower", 140, Limits(slowdown=0.5), "unchanged"),
    ],
)
def test_a_metric_with_a_direction_regresses_only_by_getting_worse(better, after, limits, expected):
    change = sort(*(measured(*[value] * 3, better=better) for value in (100, after)), limits)
    assert change.change == expected
    assert change.shifts == [Shift("x", 100, after, over=expected == "regressed")]


@pytest.mark.parametrize(
    ("before", "after", "crowded"),
    [
        pytest.param((100, 100), (50, 50), False, id="too few runs"),
        pytest.param((100, 100, 100), (50, 50, 100), False, id="too noisy"),
        pytest.param((100,) * 6, (50,) * 6, True, id="beside other work"),
    ],
)
def test_a_worsening_that_is_not_well_measured_is_doubtful(before, after, crowded):
    change = sort(*(measured(*each, better="higher", crowded=crowded) for each in (before, after)))
    assert (change.change, change.doubtful) == ("not-tested", True)
    assert "its x may be beyond the limit" in change.reason


@pytest.mark.parametrize(
    ("before", "after", "slowdown", "expected", "reported"),
    [
        (timed(10, 10), timed(20, 20), None, "unchanged", True),
        (timed(10, 10), timed(11, 11), None, "unchanged", False),
        (timed(10, 10), timed(11, 11), 0.05, "regressed", True),
        (timed(10, 10), timed(14, 14), 0.5, "unchanged", True),
        (timed(10, 10), timed(5, 5), 0.05, "unchanged", False),
        (timed(0.1, 0.1), timed(0.3, 0.3), 0.05, "unchanged", False),
        (timed(10, 10, 21), timed(20, 20, 20), 0.05, "not-tested", True),
        (timed(10, 10), timed(20, 20, crowded=True), 0.05, "not-tested", True),
    ],
)
def test_only_a_clear_slowdown_beyond_a_limit_regresses(
    before, after, slowdown, expected, reported
):
    change = sort(before, after, Limits(slowdown=slowdown))
    assert change.change == expected
    assert [shift.metric for shift in change.shifts] == (["seconds"] if reported else [])
