"""The search for bounds, on made-up trials."""

import itertools
from types import SimpleNamespace

import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from torchmatrix.analysis.bounds import lab
from torchmatrix.analysis.bounds.anchor import find_anchor
from torchmatrix.analysis.bounds.command import around
from torchmatrix.analysis.bounds.dependency import Dependency
from torchmatrix.analysis.bounds.judge import Known, judge, known_from
from torchmatrix.analysis.bounds.search import explore, spread
from torchmatrix.model.lock import Lock, Locked
from torchmatrix.model.results import Result, Status, Trial
from torchmatrix.model.suites import suite_of


def suite(signal=None, **statuses):
    cases = [
        {"id": k, "status": v, "kind": None, "root": f"{k} broke"} for k, v in statuses.items()
    ]
    status = Status.FAIL if "fail" in statuses.values() else Status.PASS
    return Trial(status, root="first", signal=signal, tests=suite_of(cases))


def word(passes):
    return "pass" if passes else "fail"


class World:
    """Stands for the stacks and the lab of a project that depends on alpha 1 to 20."""

    def __init__(self, trial_of):
        self.trial_of, self.trials = trial_of, {}

    @property
    def errors(self):
        return {str(n) for n, trials in self.trials.items() if trials[-1].status is Status.ERROR}

    def obstacle(self, dependency, version):
        return None

    def jobs(self, dependency, version, anchor):
        return [SimpleNamespace(number=version.major, outcome=None)]

    def test(self, job, runs=1):
        trials = self.trials.setdefault(job.number, [])
        while len(trials) < runs:
            trials.append(self.trial_of(job.number, len(trials)))
        lock = Lock("3.11.0", 28, (Locked("alpha", str(job.number), "", ""),), None, "")
        return lab.Tested(tuple(trials), Result(trials[-1].status, id=str(job.number), lock=lock))

    def bounds(self, declared):
        releases = tuple(Version(str(number)) for number in range(1, 21))
        alpha = Dependency("alpha", releases, releases[-1], (Requirement(f"alpha{declared}"),))
        newest = max(filter(alpha.allows, releases))
        question = SimpleNamespace(dependencies=[alpha], first=self.jobs(alpha, newest, None)[0])
        anchor, (bound,) = around(find_anchor(question, self, self), question, self, self)
        return bound.lowest, bound.highest, bound.holds, sorted(anchor.known.excused)


def test_a_suite_with_a_known_failure_still_gets_bounds():
    world = World(lambda n, _: suite(old="fail", a=word(n >= 4), b="pass"))
    assert world.bounds(">=6") == ("4", "20", True, ["old"])
    assert world.bounds(">=2") == ("4", "20", False, ["old"])


def test_a_test_that_the_newest_release_broke_is_no_known_failure():
    world = World(lambda n, _: suite(old="fail", a=word(5 <= n <= 12), b="pass"))
    assert world.bounds(">=2") == ("5", "12", False, ["old"])


def test_a_release_that_passes_an_excused_test_becomes_the_anchor():
    world = World(lambda n, _: suite(a=word(n <= 3), b="pass"))
    assert world.bounds(">=6") == ("1", "3", False, [])


def test_a_failure_that_does_not_repeat_decides_nothing():
    world = World(lambda n, run: suite(a=word((n, run) != (6, 0)), b="pass"))
    assert world.bounds(">=6") == ("1", "20", None, [])


def test_an_error_in_the_declared_range_leaves_it_open():
    world = World(lambda n, _: Trial(Status.ERROR if n == 6 else Status.PASS))
    assert world.bounds(">=6") == ("1", "20", None, [])


KNOWN = Known(passed=frozenset("a"), failed=frozenset(["old"]))


@pytest.mark.parametrize(
    ("trials", "expected"),
    [
        ([suite(old="fail", a="pass")], ("pass", None)),
        ([suite(old="fail", a="fail")] * 2, ("fail", "a: a broke")),
        ([suite(old="fail", a="not-run")], ("not-judged", "the suite stopped before a")),
        ([suite(old="fail")], ("not-judged", "the suite stopped before a")),
        ([suite("SIGSEGV", old="fail", a="pass")], ("fail", "first")),
        ([Trial(Status.FAIL, root="no suite")] * 2, ("fail", "no suite")),
        ([suite(a="fail"), suite(b="fail")], ("flaky", "a failure did not repeat: a: a broke")),
        ([Trial(Status.FAIL, "extension-build", reason="unbuilt")], ("not-judged", "unbuilt")),
        ([Trial(Status.SKIPPED, reason="125")], ("not-judged", "125")),
    ],
)
def test_what_trials_show(trials, expected):
    assert judge(trials, KNOWN) == expected


def test_an_anchor_runs_its_whole_suite_and_passes_some_of_it():
    assert known_from([suite(a="fail")]) is None
    assert known_from([suite(a="pass", b="fail", c="not-run")]) is None
    assert known_from([Trial(Status.FAIL)]) is None
    twice = [suite(a="pass", b="fail", c="fail"), suite(a="pass", b="fail", c="pass")]
    assert known_from(twice) == Known(frozenset("a"), frozenset("b"), frozenset("c"))


def test_candidates_for_the_anchor_are_spread_out():
    assert list(spread(range(9))) == [8, 0, 4, 6, 2, 7, 5, 3, 1]
    assert [list(spread(range(n))) for n in range(3)] == [[], [0], [1, 0]]


@pytest.mark.parametrize("undecided", [(), (0, 1), (3, 4, 8), (11,)])
def test_both_bounds_are_found_wherever_they_are(undecided):
    for low, anchor, high in itertools.combinations_with_replacement(range(12), 3):
        seen = {anchor: "pass"}

        def probe(n, low=low, high=high, seen=seen):
            assert n not in seen
            seen[n] = "not-judged" if n in undecided else word(low <= n <= high)
            return seen[n]

        explore(12, anchor, range(2, 10), probe)
        passing = [n for n in range(low, high + 1) if n == anchor or n not in undecided]
        assert {passing[0], passing[-1], 2, 9} <= seen.keys()


def test_a_long_stretch_that_cannot_be_installed_is_not_walked_through():
    seen = []
    explore(500, 499, range(500), lambda n: seen.append(n) or ("pass" if n > 399 else "not-judged"))
    assert min(n for n in seen if n > 399) == 400
    assert len(seen) < 25
