"""The step that a build has reached, as its log shows it."""

import pytest

from torchmatrix.execution.trial.build_progress import latest_step

FIRST = "running build_ext\nbuilding 'apex_C' extension\n[1/1] g++ -c flat.cpp\n"


@pytest.mark.parametrize(
    ("log", "step"),
    [
        ("running bdist_wheel\nwarning: a[1/2] is odd\n", ""),
        (FIRST, "apex_C, 1 of 1 files"),
        (FIRST + "building 'amp_C' extension\n", "amp_C"),
        (FIRST + "building 'amp_C' extension\n[2/15] nvcc -c a.cu\nnote", "amp_C, 2 of 15 files"),
        ("[  5%] Building CXX object a.o\n[ 40%] Building CXX object b.o\n", "40%"),
    ],
)
def test_the_latest_step(log, step):
    assert latest_step(log.splitlines()) == step
