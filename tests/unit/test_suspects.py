import pytest
from simulated import FAIL, PASS, SimulatedLab

from torchmatrix.analysis.search import Question, Stack, search


@pytest.mark.parametrize(("axis", "cleared"), [("memory", ("glibc",)), ("torch", ())])
def test_an_axis_that_shifts_the_boundary_is_cleared_only_at_a_memory_limit(axis, cleared):
    lab = SimulatedLab(
        {axis: list("012345"), "glibc": list("01")},
        lambda stack: FAIL if int(stack[axis]) + int(stack["glibc"]) > 3 else PASS,
    )
    ends = Stack({axis: "0", "glibc": "0"}), Stack({axis: "5", "glibc": "1"})
    assert search(lab, Question(*ends)).cleared == cleared
