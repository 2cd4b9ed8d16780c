"""A program that was written against the first release."""

import subprocess
import sys

from driver import ROOT


def test_it_runs_unchanged(tm):
    program = [sys.executable, ROOT / "tests/cases/released/program.py"]
    said = subprocess.check_output(program, cwd=tm.folder, env=tm.environment, text=True)
    assert said == "it works\n"
