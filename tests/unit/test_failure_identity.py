"""Where a failure surfaced, read from real tracebacks, and when two failures are one."""

import dataclasses
import subprocess
import sys

import pytest

from torchmatrix.diagnose import classify
from torchmatrix.diagnose.identity import Failure
from torchmatrix.diagnose.site import COMPILED_CODE, Site, find_site

SUITE = """
import json, unittest
class Tests(unittest.TestCase):
    def test_a(self):
        assert False, "first"
    def test_b(self):
        json.loads("")
"""


def site_in(log):
    lines = log.splitlines(keepends=True)
    return find_site(lines, classify(lines, 1).root, lambda name: name.endswith("my.py"))


def log_of(folder, code, *command):
    (folder / "my.py").write_text(code)
    words = [sys.executable, *(command or ["my.py"])]
    return subprocess.run(words, cwd=folder, stdout=-1, stderr=-2, text=True).stdout


@pytest.mark.parametrize(
    ("code", "site"),
    [
        ("\nassert 0", Site("AssertionError", None, "my.py:2")),
        ("def f():\n raise KeyError(1)\nf()", Site("KeyError", None, "my.py:3 > my.py:2")),
        ("int('x')", Site("ValueError", None, "my.py:1", COMPILED_CODE)),
        (
            "import json\njson.loads('')",
            Site("JSONDecodeError", None, "my.py:2", "json/decoder.py:raw_decode"),
        ),
        (
            "import traceback\ntry: 1/0\nexcept Exception: traceback.print_exc()\nassert 0",
            Site("AssertionError", None, "my.py:4"),
        ),
        ("import os\nos.abort()", Site()),
    ],
)
def test_the_site_of_a_real_traceback(tmp_path, code, site):
    log = log_of(tmp_path, code)
    assert site_in(log) == site
    assert site_in("".join(f"[rank1]: {line}" for line in log.splitlines(True))) == site


@pytest.mark.parametrize(
    "command",
    [["pytest", "my.py", f"--tb={style}"] for style in ("long", "short", "native")]
    + [["unittest", "my"]],
)
def test_the_test_that_a_failure_is_in(tmp_path, command):
    site = site_in(log_of(tmp_path, SUITE, "-m", *command))
    assert (site.test.rpartition(".")[2], site.place) in [
        ("test_a", "my.py:5"),
        ("test_b", "my.py:7"),
    ]


def test_tracebacks_that_are_mixed_up_give_no_place(tmp_path):
    lines = log_of(tmp_path, "def f():\n raise KeyError(1)\nf()").splitlines(keepends=True)
    assert site_in("".join([*lines[:3], *lines, *lines[3:]])) == Site()


RAISED = Failure("exception", "ValueError: bad argument 3", Site("ValueError", None, "a:1", "l:f"))
OTHER_WORDS = "ValueError: expected a rate that satisfies the constraint"


def changed(failure, root=None, **site):
    site = dataclasses.replace(failure.site, **site)
    return dataclasses.replace(failure, root=root or failure.root, site=site)


COMPILED = changed(RAISED, raised_in=COMPILED_CODE)
OWN = changed(RAISED, raised_in=None)
CUDA = dataclasses.replace(RAISED, kind="illegal-memory-access")


@pytest.mark.parametrize(
    ("one", "other", "same", "reworded"),
    [
        (RAISED, changed(RAISED, "ValueError: bad argument 4"), True, True),
        (RAISED, changed(RAISED, place=None), True, True),
        (RAISED, changed(RAISED, raised_in="l:renamed"), True, False),
        (RAISED, changed(RAISED, place="a:2"), False, False),
        (changed(RAISED, test="a"), changed(RAISED, test="b"), False, False),
        (RAISED, changed(RAISED, OTHER_WORDS), False, True),
        (RAISED, changed(RAISED, OTHER_WORDS, raised_in="l:g"), False, False),
        (RAISED, changed(RAISED, OTHER_WORDS, place="a:2"), False, False),
        (RAISED, changed(RAISED, "TypeError: no", exception="TypeError"), False, False),
        (OWN, changed(OWN, OTHER_WORDS), False, False),
        (COMPILED, changed(COMPILED, OTHER_WORDS), False, True),
        (changed(COMPILED, "E: no 'a_b'"), changed(COMPILED, "E: bad 'c_d'"), False, False),
        (
            changed(RAISED, "AttributeError: module 'l' has no attribute 'a'"),
            changed(RAISED, "AttributeError: module 'l' has no attribute 'b'"),
            False,
            False,
        ),
        (CUDA, changed(CUDA, place="a:2"), True, True),
    ],
)
def test_the_same_failure_and_a_rewording(one, other, same, reworded):
    for a, b in ((one, other), (other, one)):
        assert (a.is_same(b), a.may_be_reworded(b)) == (same, reworded)
