"""A bisect over real releases in a network namespace that has only loopback."""

import shutil

import pytest
from driver import ROOT, culprits
from isolation import cut_off

pytestmark = pytest.mark.acceptance


def test_a_real_bisect_needs_no_network_after_fetch(tm):
    shutil.copy(ROOT / "tests/cases/regressions/rfft_function.py", tm.folder)
    arguments = ("rfft_function.py", "--good=1.7.0", "--bad=1.8.0", "-apython=3.8")
    print(tm("fetch", *arguments).stdout)
    cut_off(tm)
    answer = tm.json("bisect", *arguments, "--runtime=process", "--offline")
    print(tm("report").stdout)
    assert (answer["verdict"], culprits(answer)) == ("found", [("torch", "1.7.1", "1.8.0")])
