"""The search along one axis, in a simulated lab."""

import dataclasses
import itertools
import math
import random
import re

import flaky_bisect
import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulated import FAIL, PASS, SimulatedLab

from torchmatrix.analysis.search import Question, Stack, search
from torchmatrix.model.results import Status, Trial

OTHER = Trial(Status.FAIL, "exception", "TypeError: something else")
ERROR = Trial(Status.ERROR, "network", reason="the index is down")
REFUSED = Trial(Status.INCOMPATIBLE, "glibc-too-old", reason="it needs glibc 2.28")
CANNOT_TEST = Trial(Status.SKIPPED, "cannot-test", reason="exit code 125")
LETTERS = {".": PASS, "X": FAIL, "o": OTHER, "e": ERROR, "i": REFUSED, "s": CANNOT_TEST}


def lab_of(size, trial_at):
    return SimulatedLab({"v": [str(n) for n in range(size)]}, lambda s: trial_at(int(s["v"])))


def ask(lab, backwards=False, **options):
    ends = [Stack({"v": lab.axes["v"][end]}) for end in (0, -1)]
    return search(lab, Question(*(ends[::-1] if backwards else ends), **options))


def drawn(picture, **options):
    return ask(lab_of(len(picture), lambda n: LETTERS[picture[n]]), **options)


def boundaries(answer):
    return [(int(culprit.good), int(culprit.bad)) for culprit in answer.culprits]


@pytest.mark.parametrize("size", [2, 3, 4, 5, 8, 9, 16, 17, 32, 33, 48, 64])
def test_a_steady_failure_takes_no_more_stacks_than_halving(size):
    for first in range(1, size):
        lab = lab_of(size, lambda n, first=first: FAIL if n >= first else PASS)
        answer = ask(lab)
        assert (answer.verdict, boundaries(answer)) == ("found", [(first - 1, first)])
        assert len(lab.ran) <= math.ceil(math.log2(size)) + 2
        assert 0.95 <= answer.confidence < 1


@given(st.text("...osi", max_size=11), st.text("XXXosi", max_size=11), st.booleans())
def test_obstacles_are_stepped_around_in_both_directions(before, after, backwards):
    picture = f".{before}{after}X"
    good, bad = picture.rindex("."), picture.index("X")
    hidden = list(range(good + 1, bad))
    if backwards:
        picture = picture[::-1]
        good, bad, *hidden = (len(picture) - 1 - n for n in (good, bad, *hidden))
    answer = drawn(picture, backwards=backwards)
    assert boundaries(answer) == [(good, bad)]
    assert list(map(int, answer.untested)) == hidden
    assert answer.verdict == ("range" if hidden else "found")


@pytest.mark.parametrize(
    ("picture", "verdict", "words", "faulted"),
    [
        ("....", "never-fails", "all of 29 runs", False),
        ("X...", "never-fails", "swapped", False),
        ("XXXX", "always-fails", "Both ends", False),
        ("X..X", "found", "", False),
        ("oXXX", "always-fails", "fails differently", False),
        ("oo..XX", "found", "", False),
        ("i.XX", "found", "", False),
        ("sXXX", "inconclusive", "good end cannot be used", False),
        ("...s", "inconclusive", "bad end cannot be used", False),
        ("...e", "inconclusive", "the index is down", True),
        ("..eX", "range", "", True),
        (".eeeeeeX", "inconclusive", "in a row", True),
        ("i..i", "always-fails", "Both ends", False),
    ],
)
def test_verdicts(picture, verdict, words, faulted):
    answer = drawn(picture)
    assert (answer.verdict, answer.faulted) == (verdict, faulted)
    assert words in answer.reason
    assert bool(answer.culprits) is (verdict in ("found", "range"))


@pytest.mark.parametrize(
    ("picture", "unjudged", "faulted"),
    [(".XXXXX", [], False), (".XXXeX", ["4"], True), (".XXoiX", ["3", "4"], False)],
)
def test_samples_for_a_later_fix_that_cannot_be_judged_are_named(picture, unjudged, faulted):
    lab = lab_of(len(picture), lambda n: LETTERS[picture[n]])
    lab.is_cheap = lambda *_: True
    answer = ask(lab)
    assert (answer.verdict, boundaries(answer), answer.faulted) == ("found", [(0, 1)], faulted)
    assert list(answer.culprits[0].unjudged_samples) == unjudged


@pytest.mark.parametrize(("picture", "faulted"), [(".XeX", True), (".e..", True), (".XiX", False)])
def test_an_error_leaves_the_list_of_every_transition_incomplete(picture, faulted):
    assert drawn(picture, every_transition=True).faulted is faulted


@pytest.mark.parametrize(
    ("rate", "confidence", "runs"), [(0.1, 0.95, 29), (0.5, 0.99, 7), (1, 0.9, 1)]
)
def test_never_fails_takes_the_runs_that_rule_out_the_rate(rate, confidence, runs):
    answer = drawn("..", min_rate=rate, confidence=confidence)
    assert len(answer.trials[Stack({"v": "1"})]) == runs
    assert answer.confidence == pytest.approx(1 - (1 - rate) ** runs)


@pytest.mark.parametrize(
    ("picture", "verdict", "found", "limit"),
    [
        (".o.X.iii", "found", [(4, 5)], None),
        ("..XXXiii", "found", [(1, 2)], (4, 5)),
        ("..XXsiii", "found", [(1, 2)], (4, 5)),
        ("...ssiii", "range", [(2, 5)], None),
        ("XXXXXiii", "always-fails", [], (4, 5)),
        ("Xiii", "always-fails", [], (0, 1)),
        ("..Xeiii", "inconclusive", [], (3, 4)),
    ],
)
def test_a_bad_end_that_cannot_be_installed(picture, verdict, found, limit):
    lab = lab_of(len(picture), lambda n: LETTERS[picture[n]])
    ran = lab.recall
    lab.recall = lambda stack: [REFUSED] if picture[int(stack["v"])] == "i" else ran(stack)
    answer = ask(lab)
    assert (answer.verdict, boundaries(answer)) == (verdict, found)
    reported = answer.install_limit
    assert (reported and (int(reported.good), int(reported.bad))) == limit
    good = [stack for stack, state in answer.states.items() if state == "good"]
    assert all(answer.trials[stack][0] == PASS for stack in good)


def test_a_flake_of_the_nearest_version_that_installs_is_not_missed():
    chance = random.Random(3)
    lab = lab_of(
        9, lambda n: REFUSED if n > 6 else FAIL if n > 2 and chance.random() < 0.25 else PASS
    )
    assert boundaries(ask(lab)) == [(2, 3)]


@pytest.mark.parametrize(
    ("picture", "found", "change"),
    [
        ("..wwwwXXXX", [(1, 2)], ("5", "6")),
        (".wwww.wwXX", [(5, 6)], ("7", "8")),
        (".wwwww.XXX", [(6, 7)], None),
        ("www..XXXXX", [(4, 5)], None),
        ("wwwwwXXXXX", [], None),
    ],
)
def test_two_wordings_are_one_failure_only_if_nothing_between_passes(picture, found, change):
    site = {"exception": "ValueError", "place": "my.py:2", "raised_in": "lib.py:f"}
    trials = {
        ".": PASS,
        "X": Trial(Status.FAIL, "exception", "ValueError: expected a finite rate", **site),
        "w": Trial(Status.FAIL, "exception", "ValueError: bad argument", **site),
    }
    lab = lab_of(len(picture), lambda n: trials[picture[n]])
    lab.is_cheap = lambda *_: True
    answer = ask(lab)
    assert (answer.verdict, boundaries(answer)) == ("found" if found else "always-fails", found)
    rewordings = [(c.reworded.last, c.reworded.first) for c in answer.culprits if c.reworded]
    assert rewordings == ([change] if change else [])


@pytest.mark.parametrize("fixed", range(16, 36))
def test_a_fix_that_lasted_an_eighth_of_the_stretch_is_found_where_stacks_are_cheap(fixed):
    lab = lab_of(41, lambda n: PASS if n < 10 or fixed <= n < fixed + 4 else FAIL)
    lab.is_cheap = lambda *_: True
    assert boundaries(ask(lab)) == [(fixed + 3, fixed + 4)]


@pytest.mark.parametrize("first_flake", [0, 1, 2, 3])
def test_a_rare_flake_at_the_good_end_is_not_always_fails(first_flake):
    def trial_at(n):
        runs = len(lab.ran[Stack({"v": str(n)})])
        return FAIL if n >= 17 or runs % 20 == first_flake else PASS

    lab = lab_of(40, trial_at)
    assert boundaries(ask(lab)) == [(16, 17)]


def test_a_flake_of_another_kind_at_the_bad_end_is_not_what_is_followed():
    first = iter([OTHER])
    answer = ask(lab_of(9, lambda n: PASS if n < 4 else next(first, FAIL)))
    assert (boundaries(answer), answer.failure.root) == ([(3, 4)], FAIL.root)


def test_match_decides_what_is_bad():
    assert boundaries(drawn("..ooXX", match=re.compile("bug|else"))) == [(1, 2)]
    assert "--match finds nothing" in drawn("..XX", match=re.compile("else")).reason


def test_the_budget_ends_a_search_and_a_second_goes_on_from_there():
    lab = lab_of(40, lambda n: FAIL if n >= 13 else PASS)
    stopped = ask(lab, max_runs=8)
    assert (stopped.verdict, stopped.culprits, lab.runs) == ("inconclusive", (), 8)
    assert boundaries(ask(lab)) == [(12, 13)]
    runs = lab.runs
    assert boundaries(ask(lab)) == [(12, 13)]
    assert lab.runs == runs


def test_a_failure_that_shows_only_once_blames_nothing():
    once = iter([FAIL])
    answer = ask(lab_of(9, lambda n: next(once, PASS) if n == 8 else PASS))
    assert (answer.verdict, "failed once" in answer.reason) == ("inconclusive", True)


@pytest.mark.parametrize("rate", flaky_bisect.RATES)
def test_flaky_searches_are_right_and_no_surer_than_they_should_be(rate):
    score = flaky_bisect.score(rate, 200)
    assert score.right >= 0.95
    assert score.stacks <= 9
    assert score.confidence - score.right < 0.025


def test_a_flake_on_every_version_is_rarely_blamed_on_one():
    chance = random.Random(1)
    labs = (lab_of(20, lambda _: FAIL if chance.random() < 0.3 else PASS) for _ in range(200))
    assert sum(bool(ask(lab).culprits) for lab in labs) <= 10


@given(st.text(".X", min_size=2, max_size=14), st.booleans())
def test_all_finds_every_transition(picture, backwards):
    answer = drawn(picture, every_transition=True, backwards=backwards)
    steps = [n for n in range(1, len(picture)) if picture[n] != picture[n - 1]]
    assert sorted(map(max, boundaries(answer))) == steps
    assert all(picture[good] + picture[bad] == ".X" for good, bad in boundaries(answer))
    uniform = "always-fails" if "X" in picture else "never-fails"
    assert answer.verdict == ("found" if steps else uniform)


def test_all_follows_each_failure_and_says_what_was_not_tested():
    answer = drawn(".X..s.o.", every_transition=True)
    assert boundaries(answer) == [(0, 1), (2, 1), (5, 6), (7, 6)]
    assert [culprit.failure.kind for culprit in answer.culprits][1:3] == ["assertion", "exception"]
    assert list(answer.untested) == ["4"]
    assert "7 of 8 values" in answer.reason


def test_all_samples_a_very_long_axis_and_says_so():
    answer = ask(lab_of(5000, lambda n: FAIL if 1234 <= n < 2345 else PASS), every_transition=True)
    assert boundaries(answer) == [(1233, 1234), (2345, 2344)]
    assert "of 5000 values" in answer.reason


def test_a_cheap_stack_near_the_middle_is_preferred():
    lab = lab_of(24, lambda n: FAIL if n >= 20 else PASS)
    lab.setup_seconds = lambda stack: 0 if stack in lab.ran or stack["v"] == "14" else 25
    ask(lab)
    assert list(lab.ran)[1]["v"] == "14"


@pytest.mark.parametrize("cheap", range(3))
def test_the_best_few_candidates_are_priced_and_the_cheap_one_is_taken(cheap):
    lab, priced = lab_of(24, lambda n: FAIL if n >= 20 else PASS), []

    def seconds(stack):
        return 0 if stack in lab.ran else 10 if priced and stack == priced[0][cheap] else 25

    lab.price, lab.setup_seconds = priced.append, seconds
    assert boundaries(ask(lab)) == [(19, 20)]
    assert list(lab.ran)[1] == priced[0][cheap]
    assert max(map(len, priced)) == 3


def test_a_search_for_a_refusal_prices_nothing():
    lab, priced = lab_of(24, lambda n: REFUSED if n >= 20 else PASS), []
    lab.price = priced.append
    assert (boundaries(ask(lab)), priced) == ([(19, 20)], [])


def test_during_a_rerun_only_the_value_that_comes_next_is_expected():
    lab, steps, expected = lab_of(48, lambda n: FAIL if n >= 30 else PASS), [], []
    real = lab.run

    def run(stack, alone):
        steps.append((stack, stack in lab.ran, expected[-1] if expected else []))
        return real(stack, alone=alone)

    lab.expect, lab.run = expected.append, run
    ask(lab)
    foreseen = [
        (stacks, [stack])
        for (_, was_rerun, stacks), (stack, is_rerun, _) in itertools.pairwise(steps)
        if was_rerun and stacks and not is_rerun
    ]
    assert foreseen
    assert all(stacks == came for stacks, came in foreseen)


def test_a_hang_is_searched_with_the_machine_to_itself():
    hang = dataclasses.replace(FAIL, kind="hang")
    lab = lab_of(4, lambda n: hang if n >= 2 else PASS)
    real, flags = lab.run, []
    lab.run = lambda stack, alone: flags.append(alone) or real(stack, alone=alone)
    assert boundaries(ask(lab)) == [(1, 2)]
    assert all(flags[1:])


@pytest.mark.parametrize(
    ("first_bad", "failure", "is_run"),
    [
        (20, FAIL, False),
        (1, FAIL, True),
        (20, dataclasses.replace(FAIL, kind="missing-module"), True),
    ],
)
def test_the_good_end_is_run_only_when_it_is_needed(first_bad, failure, is_run):
    lab = lab_of(32, lambda n: failure if n >= first_bad else PASS)
    assert boundaries(ask(lab)) == [(first_bad - 1, first_bad)]
    assert (Stack({"v": "0"}) in lab.ran) is is_run


def test_a_flake_that_shows_only_later_sends_the_search_to_the_good_end():
    outcomes = itertools.chain([FAIL, FAIL, FAIL, PASS], itertools.repeat(FAIL))
    lab = lab_of(32, lambda n: next(outcomes) if n >= 9 else PASS)
    assert boundaries(ask(lab)) == [(8, 9)]
    assert Stack({"v": "0"}) in lab.ran


def test_a_good_end_that_is_cheap_to_install_still_waits():
    lab = lab_of(18, lambda n: FAIL if n >= 8 else PASS)
    lab.setup_seconds = lambda s: 0 if s in lab.ran else 5 if s["v"] == "0" else 25
    assert boundaries(ask(lab)) == [(7, 8)]
    assert Stack({"v": "0"}) not in lab.ran


def test_values_that_were_asked_for_but_have_no_trials_are_not_run_for_that():
    fresh, stale = (lab_of(32, lambda n: FAIL if n >= 5 else PASS) for _ in range(2))
    stale.remembered = lambda _axis: ["10", "20", "25"]
    assert boundaries(ask(stale)) == boundaries(ask(fresh)) == [(4, 5)]
    assert stale.ran.keys() == fresh.ran.keys()
