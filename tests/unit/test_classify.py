import json
import signal

import pytest
from driver import ROOT

from torchmatrix import resources
from torchmatrix.diagnose import classify

LOGS = ROOT / "tests/cases/logs"
LABELS = json.loads((LOGS / "labels.json").read_text())
# The classifier is only asked about runs that failed, and it does not read debuggers' stacks.
FAILED = [name for name, label in LABELS.items() if label["kind"] not in ("none", "deadlock")]


@pytest.mark.parametrize("name", FAILED)
def test_labelled_logs(name):
    found = classify((LOGS / name).read_text(encoding="utf-8").split("\n"), 1)
    assert found.kind == LABELS[name]["kind"]
    assert LABELS[name]["root"] in found.root


@pytest.mark.parametrize("name", ["none-a.log", "none-d.log"])
def test_scary_warnings_do_not_displace_the_real_error(name):
    lines = (LOGS / name).read_text(encoding="utf-8").split("\n")
    assert classify([*lines, "ValueError: the real one"], 1).root == "ValueError: the real one"


TRACEBACK = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n    {}\n{}'


@pytest.mark.parametrize(
    ("log", "code", "kind", "root"),
    [
        (TRACEBACK.format("assert x", "AssertionError"), 1, "assertion", "AssertionError"),
        (TRACEBACK.format("f('std::bad_alloc')", "KeyError: 1"), 1, "exception", "KeyError: 1"),
        (TRACEBACK.format("f()", "mine.Oops: no"), 1, "exception", "mine.Oops: no"),
        (TRACEBACK.format("f()", "UserWarning: fatal"), 1, "exception", "UserWarning: fatal"),
        ("ModuleNotFoundError: No module named 'x'", 1, "missing-module", None),
        ("ValueError: a\nConnectionResetError: peer", 1, "exception", "ValueError: a"),
        (">       assert 1 == 2\nE       assert 1 == 2\n1 failed", 1, "assertion", "assert 1 == 2"),
        ("\x1b[31mValueError: red\x1b[0m", 1, "exception", "ValueError: red"),
        ("terminate called\n  what():  boom", -signal.SIGABRT, "exception", "what(): boom"),
        ("step 1", -signal.SIGSEGV, "segfault", "killed by SIGSEGV"),
        ("", -signal.SIGBUS, "crash", "killed by SIGBUS"),
        ("step 1\nloss too high\n", 3, "unknown", "loss too high"),
        ("", 3, "unknown", "exit code 3"),
    ],
)
def test_plain_failures(log, code, kind, root):
    found = classify(log.split("\n"), code)
    assert (found.kind, found.root) == (kind, root or log)


def test_every_rule_has_a_described_kind():
    failures = resources.data("failures")
    assert {rule["kind"] for rule in failures["rule"]} <= failures["kinds"].keys()
