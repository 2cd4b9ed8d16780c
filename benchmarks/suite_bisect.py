"""A bisect of one regression in a suite of 2,000 tests, against the time of one full run."""

import json
import sys
from collections.abc import Iterator

from measuring import Figure, scratch

MOST_FULL_RUNS = 6
FILES, TESTS_IN_A_FILE = 40, 50
# Each test takes 20 ms, which is quick for a test of numerical code.
TESTS = f"""
import time, packaging.version, pytest

@pytest.mark.parametrize("number", range({TESTS_IN_A_FILE}))
def test_it(number):
    time.sleep(0.02)
    assert (__name__, number) != ("test_20", 7) or hasattr(packaging.version, "LegacyVersion")
"""


def figures() -> Iterator[Figure]:
    with scratch() as place:
        for number in range(FILES):
            (place.work / f"test_{number}.py").write_text(TESTS)
        suite = ("--run=pytest -q", "--requires=pytest==7.4.4", "-atorch=none", "--runtime=process")
        # Neither figure is charged for the cell's Python and glibc.
        place.torchmatrix("run", "--run=true", *suite[1:])
        full = place.torchmatrix("run", *suite, "-apkg.packaging=20.0", "--results=full")
        ends = ("--good=pkg.packaging=20.0", "--bad=pkg.packaging=25.0")
        timed = place.torchmatrix("bisect", *suite, *ends, "--json")
    found = [(each["bad"], each["tests"]) for each in json.loads(timed.out)["culprits"]]
    if found != [("22.0", ["test_20.py::test_it[7]"])]:
        sys.exit(f"the bisect found {found}")
    runs = timed.seconds / full.seconds
    yield Figure(
        f"Bisect of a regression among {FILES * TESTS_IN_A_FILE:,} tests",
        f"{timed.seconds:.0f} s, or {runs:.1f} full runs",
        f"One full run: {full.seconds:.0f} s",
        f"Under {MOST_FULL_RUNS} full runs",
        runs < MOST_FULL_RUNS,
    )
