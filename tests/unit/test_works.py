from pathlib import Path

import pytest
from samples import A100, ON_GPU, V100, failure, result, run

from torchmatrix.definition.matrix import Matrix
from torchmatrix.definition.workload import Workload
from torchmatrix.model.results import Status
from torchmatrix.service.works import works
from torchmatrix.util.errors import UsageError

MATRIX = Matrix(
    workloads=(
        Workload("smoke", (), Path()),
        Workload("train", (), Path()),
        Workload("fused", (), Path(), needs=("apex",)),
    )
)
NEW, OLD = {"torch": "2.6.0", "glibc": "2.28"}, {"torch": "2.6.0", "glibc": "2.17"}
RUNS = [
    run(
        result(NEW),
        result(NEW, "train"),
        result(OLD, status=Status.INCOMPATIBLE),
        result({"torch": "2.5.1"}),
        result({"torch": "2.5.1"}, "train", Status.SKIPPED),
        failure({"torch": "2.4.0"}, expected=True),
    ),
    run(result({"torch": "2.7.0"}, **ON_GPU), name="0000000b", host=A100),
    run(failure({"torch": "2.7.0"}, **ON_GPU), name="0000000c", host=V100),
]


@pytest.mark.parametrize(
    ("stack", "names", "on_gpu", "expected"),
    [
        (NEW, [], False, ("yes", "cpu")),
        ({"PyTorch": "v2.6.0", "glibc": "rocky8"}, [], False, ("yes", "cpu")),
        (NEW, [], True, ("unknown", None)),
        ({**NEW, "apex": "25.04"}, [], False, ("unknown", None)),
        ({**NEW, "pkg.numpy": "2.1"}, [], False, ("unknown", None)),
        (OLD, [], False, ("no", None)),
        ({"torch": "2.6.0"}, [], False, ("depends", None)),
        ({"torch": "2.5.1"}, [], False, ("unknown", None)),
        ({"torch": "2.5.1"}, ["smoke"], False, ("yes", "cpu")),
        ({"torch": "2.4.0"}, [], False, ("no", None)),
        ({"torch": "2.7.0"}, ["smoke"], True, ("depends", None)),
        ({"torch": "2.7.0", "gpu": "a100"}, ["smoke"], True, ("yes", "gpu")),
        ({"torch": "2.7.0", "gpu": "A10"}, ["smoke"], True, ("unknown", None)),
        ({"torch": "2.7.0", "driver": "535"}, ["smoke"], True, ("no", None)),
    ],
)
def test_yes_takes_a_pass_of_everything_on_that_very_stack(stack, names, on_gpu, expected):
    found = works(RUNS, MATRIX, stack, names, on_gpu)
    assert (found["answer"], found["device"]) == expected


def test_yes_takes_every_param_and_one_stack_for_all_workloads():
    train = Workload("train", ("{amp}",), Path(), params={"amp": ("off", "on")})
    matrix = Matrix(workloads=(MATRIX.workloads[0], train))

    def answer(*more, **asked):
        known = [result(NEW), result({**NEW, "param.amp": "off"}, "train"), *more]
        return works([run(*known)], matrix, {"torch": "2.6.0", **asked}, [], False)["answer"]

    assert answer() == answer(result({**OLD, "param.amp": "on"}, "train")) == "unknown"
    assert answer(result({**NEW, "param.amp": "on"}, "train")) == "yes"
    assert answer(**{"param.amp": "off"}) == "yes"


@pytest.mark.parametrize(
    "stack",
    [
        *({"torch": value} for value in (">=2.5", "latest", "2.5", "2.*", "2.5.1+cu124")),
        *({}, {"trch": "2"}, {"python": "3"}, {"python": "~nobody-at-all/x"}, {"image": "./x"}),
    ],
)
def test_what_is_not_one_stack_is_refused(stack):
    with pytest.raises(UsageError):
        works(RUNS, MATRIX, stack, [], False)
