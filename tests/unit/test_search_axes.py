"""Several axes at once, and what an axis brings along, in a simulated lab."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st
from simulated import FAIL, PASS, SimulatedLab

from torchmatrix.analysis.search import Change, Question, Stack, search
from torchmatrix.model.results import Status, Trial

VALUES = [str(n) for n in range(8)]
AXES = "abcde"
REFUSED = Trial(Status.INCOMPATIBLE, "conflict", reason="they do not go together")
FIRST_BAD = st.dictionaries(st.sampled_from(AXES), st.integers(1, 7), min_size=1, max_size=3)


class Numbers(SimulatedLab):
    """`brings` gives the axes that a stack has without naming them."""

    def __init__(self, fails, installs=lambda _: True, brings=lambda _: {}, fixed=()):
        self.brings, self.installs, self.fixed = brings, installs, fixed
        axes = dict.fromkeys([*AXES, "pkg.p", "pkg.q"], VALUES)
        super().__init__(axes, lambda stack: FAIL if fails(self.whole(stack)) else PASS)

    def whole(self, stack):
        named = {axis: int(value) for axis, value in stack.items()}
        return self.brings(named) | named

    def recall(self, stack):
        return super().recall(stack) if self.installs(self.whole(stack)) else [REFUSED]

    def changes(self, good, bad):
        good, bad = self.whole(good), self.whole(bad)
        differing = (axis for axis in bad if good[axis] != bad[axis])
        return [Change(a, str(good[a]), str(bad[a]), a not in self.fixed) for a in differing]


def ask(lab, axes):
    return search(lab, Question(Stack(dict.fromkeys(axes, "0")), Stack(dict.fromkeys(axes, "7"))))


def blamed(answer):
    assert answer.verdict == "found", answer.reason
    assert all(int(culprit.bad) - int(culprit.good) == 1 for culprit in answer.culprits)
    return {culprit.axis: int(culprit.bad) for culprit in answer.culprits}


@given(FIRST_BAD, st.sampled_from([all, any]))
def test_causes_that_are_joint_or_each_enough(first_bad, combine):
    lab = Numbers(lambda s: combine(s[axis] >= first for axis, first in first_bad.items()))
    answer = ask(lab, AXES)
    assert blamed(answer) == first_bad
    assert set(answer.cleared) == set(AXES) - first_bad.keys()
    together = any(culprit.partners for culprit in answer.culprits)
    assert together is (combine is all and len(first_bad) > 1)
    assert lab.world(answer.pin.stack) == PASS
    assert len(answer.pin.values) == (1 if combine is all else len(first_bad))


@given(st.sampled_from("abc"), st.integers(1, 7), st.integers(2, 7), st.booleans())
def test_mixtures_that_do_not_install_are_stepped_around(culprit, first, slack, both_ways):
    def installs(s):
        return s["a"] - s["b"] < slack and not (both_ways and s["b"] - s["a"] >= slack)

    lab = Numbers(lambda s: s[culprit] >= first, installs)
    answer = ask(lab, "abc")
    assert blamed(answer) == {culprit: first}
    others = set("abc") - {culprit}
    seen = [(axis, s[axis], trials[0]) for s, trials in lab.ran.items() for axis in others]
    innocent = {a for a in others if (a, "0", FAIL) in seen and (a, "7", PASS) in seen}
    assert set(answer.cleared) <= innocent
    assert "c" in (*answer.cleared, culprit)
    assert {*answer.cleared, *answer.suspects, *answer.not_separated} == others


def test_an_axis_is_not_cleared_if_the_failure_cannot_be_seen_at_its_good_value():
    def installs(s):
        return s["b"] < 5 or s["a"] >= 2

    joint = ask(Numbers(lambda s: s["a"] >= 6 and s["b"] >= 5, installs), "ab")
    assert (blamed(joint), joint.cleared) == ({"a": 6, "b": 5}, ())
    assert [culprit.partners for culprit in joint.culprits] == [("a",), ("b",)]
    alone = ask(Numbers(lambda s: s["b"] >= 5, installs), "ab")
    assert (blamed(alone), alone.cleared, list(alone.suspects)) == ({"b": 5}, (), ["a"])


def test_a_second_cause_that_installs_only_beside_the_first_is_found():
    lab = Numbers(lambda s: s["a"] >= 6 or s["b"] >= 5, lambda s: s["a"] < 3 or s["b"] >= 2)
    assert blamed(ask(lab, "ab")) == {"a": 6, "b": 5}


def test_a_carrier_is_cleared_at_its_good_end_and_blamed_if_it_is_guilty_too():
    joint = ask(Numbers(lambda s: s["a"] >= 2 and s["pkg.p"] >= 3, brings=passengers), "a")
    assert (blamed(joint), "a" in joint.cleared) == ({"a": 2, "pkg.p": 3}, False)
    later = ask(Numbers(lambda s: s["a"] >= 6 or s["pkg.p"] >= 3, brings=passengers), "a")
    assert blamed(later) == {"a": 6, "pkg.p": 3}


def test_axes_that_only_move_together_are_not_separated():
    answer = ask(Numbers(lambda s: s["b"] >= 5, lambda s: s["a"] == s["b"]), "abc")
    assert (blamed(answer), answer.not_separated, answer.cleared) == ({"a": 5}, ("b",), ("c",))


def test_a_flaky_failure_does_not_clear_its_own_axis():
    chance = random.Random(7)
    labs = (Numbers(lambda s: s["b"] >= 3 and chance.random() < 0.3) for _ in range(100))
    answers = [ask(lab, "abc") for lab in labs]
    right = [[(c.axis, c.bad) for c in a.culprits] == [("b", "3")] for a in answers]
    assert sum(right) >= 95


def test_an_axis_that_also_causes_it_now_and_then_is_not_cleared():
    chance = random.Random(8)
    labs = (Numbers(lambda s: max(s.values()) >= 4 and chance.random() < 0.3) for _ in range(100))
    assert sum(bool(ask(lab, "ab").cleared) for lab in labs) <= 5


def passengers(stack):
    return {"pkg.p": 6 * (stack["a"] >= 4), "pkg.q": stack["a"]}


@given(st.integers(1, 6))
def test_a_passenger_is_blamed_and_bisected(first):
    answer = ask(Numbers(lambda s: s["pkg.p"] >= first, brings=passengers), "a")
    assert blamed(answer) == {"pkg.p": first}
    assert (answer.culprits[0].carrier, set(answer.cleared)) == ("a", {"a", "pkg.q"})
    assert answer.pin.stack == Stack({"a": "7", "pkg.p": str(first - 1)})


def test_innocent_passengers_are_cleared_and_fixed_ones_named():
    answer = ask(Numbers(lambda s: s["a"] >= 4, brings=passengers, fixed=["pkg.q"]), "a")
    assert (blamed(answer), answer.cleared, answer.not_separated) == (
        {"a": 4},
        ("pkg.p",),
        ("pkg.q",),
    )


def test_a_passenger_that_the_bad_release_insists_on_is_tried_on_the_good_one():
    def installs(s):
        return s["pkg.p"] >= passengers(s)["pkg.p"]

    assert blamed(ask(Numbers(lambda s: s["pkg.p"] >= 2, installs, passengers), "a")) == {
        "pkg.p": 2
    }
    innocent = ask(Numbers(lambda s: s["a"] >= 4, installs, passengers), "a")
    assert (blamed(innocent), innocent.not_separated) == ({"a": 4}, ("pkg.p",))


def test_a_release_and_its_passenger_that_fail_only_together():
    answer = ask(Numbers(lambda s: s["a"] >= 4 and s["pkg.p"] >= 3, brings=passengers), "a")
    assert blamed(answer) == {"a": 4, "pkg.p": 3}
    assert [culprit.partners for culprit in answer.culprits] == [("pkg.p",), ("a",)]


def test_a_mixture_lost_to_an_outage_blames_nobody():
    class Patchy(Numbers):
        def run(self, stack, *, alone):
            if (stack["a"], stack["b"]) == ("7", "0"):
                return Trial(Status.ERROR, "network", reason="the index is down")
            return super().run(stack, alone=alone)

    answer = ask(Patchy(lambda stack: stack["a"] >= 3), "ab")
    assert (answer.verdict, answer.faulted, list(answer.culprits)) == ("inconclusive", True, [])
    assert "the index is down" in answer.reason


class Newcomers(SimulatedLab):
    """From 4 on, `a` brings eight new packages and a newer `pkg.old`. It needs two of the new."""

    NEW = tuple(f"pkg.new{n}" for n in range(8))

    def __init__(self, fails):
        def trial(stack):
            has = self.whole(stack)
            if int(has["a"]) >= 4 and "none" in (has["pkg.new2"], has["pkg.new5"]):
                return Trial(Status.FAIL, "missing-module", "ModuleNotFoundError: new")
            return FAIL if fails(has) else PASS

        axes = dict.fromkeys([*self.NEW, "pkg.old"], ("none", "1", "2"))
        super().__init__({"a": VALUES, **axes}, trial)

    def whole(self, stack):
        is_late = int(stack["a"]) >= 4
        brought = dict.fromkeys(self.NEW, "1" if is_late else "none")
        return {**brought, "pkg.old": "2" if is_late else "1", **stack}

    def changes(self, good, bad):
        good, bad = self.whole(good), self.whole(bad)
        return [Change(a, good[a], bad[a]) for a in bad if good[a] != bad[a]]


def test_the_packages_that_a_release_brings_and_needs_are_not_told_apart():
    lab = Newcomers(lambda has: int(has["a"]) >= 4)
    answer = ask(lab, "a")
    assert blamed(answer) == {"a": 4}
    assert (answer.cleared, answer.not_separated) == (("pkg.old",), lab.NEW)
    assert sum(len(stack) > 1 for stack in lab.ran) == 3


def test_an_outage_is_not_taken_for_a_release_s_need_of_its_new_packages():
    class Patchy(Newcomers):
        def run(self, stack, *, alone):
            if all(stack.get(axis) == "none" for axis in self.NEW):
                return Trial(Status.ERROR, "network", reason="the index is down")
            return super().run(stack, alone=alone)

    answer = ask(Patchy(lambda has: int(has["a"]) >= 4), "a")
    assert (answer.verdict, answer.faulted, answer.not_separated) == ("inconclusive", True, ())
    assert "the index is down" in answer.reason


@pytest.mark.parametrize(
    ("fails", "expected"),
    [
        (lambda has: has["pkg.new6"] == "1", {"pkg.new6"}),
        (lambda has: has["pkg.new2"] == "1", {"pkg.new2"}),
        (lambda has: has["pkg.old"] == "2", {"pkg.old"}),
        (lambda has: has["pkg.old"] == "2" and int(has["a"]) >= 4, {"a", "pkg.old"}),
    ],
)
def test_a_guilty_passenger_is_found_among_many_new_packages(fails, expected):
    assert {culprit.axis for culprit in ask(Newcomers(fails), "a").culprits} == expected
