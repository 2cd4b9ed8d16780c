import pytest
from hypothesis import given
from hypothesis import strategies as st

from torchmatrix.util.errors import UsageError
from torchmatrix.util.units import exact_size, parse_duration, parse_size


@pytest.mark.parametrize("text", ["2G", "2g", "2 GiB", "2GB", "2048M", " 2.0G ", "2147483648"])
def test_sizes_as_people_write_them(text):
    assert parse_size(text, "memory") == 2 * 1024**3


@pytest.mark.parametrize(("text", "seconds"), [("30", 30), ("1.5m", 90), ("1h 30min", 5400)])
def test_durations(text, seconds):
    assert parse_duration(text, "timeout") == seconds


@pytest.mark.parametrize("parse", [parse_size, parse_duration])
@pytest.mark.parametrize("text", ["", "-1", "lots", "2X", "1,5G", "inf", "nan"])
def test_nonsense_is_refused(parse, text):
    with pytest.raises(UsageError, match="limit"):
        parse(text, "limit")


@given(st.integers(1, 1 << 45))
def test_an_exact_size_reads_back(size):
    assert parse_size(exact_size(size), "size") == size
