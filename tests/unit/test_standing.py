"""Which result stands: `merge`, `newest`, `works` and `compare` have to agree."""

from pathlib import Path

import pytest
from samples import A100, ON_GPU, failure, result, run

from torchmatrix.analysis.newest import candidates
from torchmatrix.analysis.upgrade.compare import compare
from torchmatrix.analysis.upgrade.sides import Limits
from torchmatrix.definition.matrix import Matrix
from torchmatrix.definition.rules import Rule
from torchmatrix.definition.workload import Workload
from torchmatrix.model.results import Status
from torchmatrix.service.works import works
from torchmatrix.store.merge import merged

CELL = {"torch": "2.6.0"}
REDUCED = {"device": "gpu", "tier": "reduced"}
STEADY = failure(CELL, runs=4, failures=4, trial_key="k")


def passes(runs=1, key="k", **more):
    return result(CELL, runs=runs, trial_key=key, **more)


@pytest.mark.parametrize(
    ("history", "is_green"),
    [
        ([STEADY, passes(key="another script")], True),
        ([STEADY, passes()], False),
        ([STEADY, passes(4)], True),
        ([failure(CELL, trial_key="k"), passes(19)], False),
        ([failure(CELL, trial_key="k"), passes(20)], True),
        ([STEADY, passes(key="other"), passes(failed_before=4)], False),
        ([failure(CELL, **ON_GPU), passes(30, "other")], False),
        ([failure(CELL, **ON_GPU), passes(30, "other", **REDUCED)], False),
        ([failure(CELL, **ON_GPU, trial_key="k"), passes(1, "other", **ON_GPU)], True),
        ([passes(), STEADY], False),
        ([failure(CELL, command_key="all"), passes(key="other", command_key="one file")], False),
        ([failure(CELL), passes(command_key="any")], True),
    ],
)
def test_every_command_takes_the_same_view(history, is_green):
    runs = [run(each, name=f"{n:08}", day=n, host=A100) for n, each in enumerate(history, 1)]
    (candidate,), wanted = candidates(runs, Rule({}))
    matrix = Matrix(workloads=(Workload("smoke", (), Path()),))
    views = {
        "merge": merged(runs).results[0].status is Status.PASS,
        "newest": candidate.objection(wanted, False) is None,
        "works": works(runs, matrix, CELL, [], False)["answer"] == "yes",
        "compare": compare(runs[0], runs[-1], Limits())["verdict"] == "safe",
    }
    assert views == dict.fromkeys(views, is_green)


def test_passes_of_several_runs_count_together():
    history = [STEADY, passes(), passes(), passes()]
    runs = [run(each, name=f"{n:08}", day=n) for n, each in enumerate(history, 1)]
    flake, cleared = (merged(runs[:count]).results[0] for count in (3, 4))
    assert (flake.status, flake.failures, flake.runs, cleared.status) == ("flaky", 4, 6, "pass")
