import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchmatrix.axes.steps import Steps


@pytest.mark.parametrize(
    ("ends", "values"),
    [
        (("3", "-1"), ["3", "2", "1", "0", "-1"]),
        (("0.08", "0.1"), ["0.08", "0.09", "0.1"]),
        (("1e-5", "3e-5"), ["1e-5", "0.00002", "3e-5"]),
    ],
)
def test_steps_keep_the_ends_as_spelled(ends, values):
    assert list(Steps(*ends)) == values


@given(st.integers(-(10**12), 10**12), st.integers(1, 10**12), st.data())
def test_a_long_scale_finds_its_own_values(start, length, data):
    steps = Steps(str(start), str(start + length))
    position = data.draw(st.integers(0, length))
    assert steps.index(steps[position]) == position
    assert not any(value in steps for value in (str(start - 1), f"{start}.5", "x", "nan", "inf"))
