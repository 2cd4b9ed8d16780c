"""Bisecting a number, in a simulated lab."""

import dataclasses
import random

import pytest
from simulated import FAIL, PASS, SimulatedLab

from torchmatrix.analysis.search import Question, Stack, search
from torchmatrix.analysis.search.question import Tolerance
from torchmatrix.util.errors import UsageError


def lab_of(values, name="loss", noise=lambda: 0):
    def world(stack):
        value = values[int(stack["v"])]
        if value is FAIL:
            return FAIL
        if name == "seconds":
            return dataclasses.replace(PASS, seconds=value + noise())
        return dataclasses.replace(PASS, metrics={name: value and value + noise()})

    return SimulatedLab({"v": [str(n) for n in range(len(values))]}, world)


def ask(lab, metric="loss", **options):
    good, bad = (Stack({"v": lab.axes["v"][end]}) for end in (0, -1))
    answer = search(lab, Question(good, bad, metric=metric, **options))
    return answer.verdict, [(int(c.good), int(c.bad)) for c in answer.culprits]


@pytest.mark.parametrize(
    ("values", "options", "expected"),
    [
        ([1, 1, 1.01, 1.01, 2, 2], {}, ("found", [(3, 4)])),
        ([1, 1, 1.01, 1.01, 2, 2], {"tolerance": Tolerance(0.001, False)}, ("found", [(1, 2)])),
        ([1, 1, 1.01, 1.01, 2, 2], {"tolerance": Tolerance(1.5, True)}, ("never-fails", [])),
        ([9, 9, 9, 3], {}, ("found", [(2, 3)])),
        ([0, 0, 1e-9, 1e-9], {}, ("found", [(1, 2)])),
        ([1, 1, None, None], {}, ("found", [(1, 2)])),
        ([1, 1, 1 + 1e-9], {}, ("never-fails", [])),
        ([1, 1, FAIL, 2], {}, ("range", [(1, 3)])),
        ([5, 1, 9], {}, ("range", [(0, 2)])),
        ([1, 1, FAIL], {}, ("inconclusive", [])),
        ([None, 1, 2], {}, ("always-fails", [])),
        ([1, 1, 3, 1], {"every_transition": True}, ("found", [(1, 2), (3, 2)])),
    ],
)
def test_a_steady_number(values, options, expected):
    assert ask(lab_of(values), **options) == expected


def test_a_metric_that_is_not_printed_names_those_that_are():
    with pytest.raises(UsageError, match="choose from: seconds, memory, loss"):
        ask(lab_of([1, 2]), "los")


def jitter(seed):
    """Noise of 5%, and now and then a run that takes twice as long."""
    chance = random.Random(seed)
    return lambda: chance.gauss(0, 0.5) + 10 * (chance.random() < 0.05)


def test_a_slowdown_is_found_through_noise_and_outliers():
    answers = [
        ask(lab_of([10] * 9 + [14] * 7, "seconds", jitter(n)), "seconds") for n in range(200)
    ]
    assert answers.count(("found", [(8, 9)])) >= 190


def test_noise_alone_blames_nothing():
    answers = [ask(lab_of([10] * 16, "seconds", jitter(n)), "seconds") for n in range(200)]
    assert sum(bool(culprits) for _, culprits in answers) <= 2


def test_getting_faster_is_no_slowdown():
    assert ask(lab_of([10, 10, 5], "seconds"), "seconds") == ("never-fails", [])
    assert ask(lab_of([10, 2, 15], "seconds"), "seconds") == ("found", [(1, 2)])


def test_timings_taken_beside_other_work_do_not_count():
    lab = lab_of([10, 10, 20], "seconds")
    lab.ran[Stack({"v": "1"})] = [dataclasses.replace(PASS, seconds=20, crowded=True)] * 9
    assert ask(lab, "seconds") == ("found", [(1, 2)])
