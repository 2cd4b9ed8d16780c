"""Real breakages, found from two dates, two freezes and two conda files."""

import json
import shutil

import pytest
from driver import BARE, ROOT, culprits

pytestmark = pytest.mark.acceptance
CASES = ROOT / "tests/cases"
TRUTH = json.loads((CASES / "dates/truth.json").read_text())
HERE = "--runtime=process"


@pytest.mark.parametrize("by_dates", [True, False], ids=["dates", "freezes"])
@pytest.mark.parametrize("case", TRUTH)
def test_it_worked_then(tm, case, by_dates):
    truth = TRUTH[case]
    shutil.copytree(CASES / "dates" / case, tm.folder, dirs_exist_ok=True)
    dates = ["--good", truth["good"], "--bad", truth["bad"], f"-apython={truth['python']}", *BARE]
    dates += [f"--requires={text}" for text in truth["requires"]]
    ends = dates if by_dates else ["--good=good.txt", "--bad=bad.txt"]
    answer = tm.json("bisect", "repro.py", *ends, HERE)
    (culprit,) = answer["culprits"]
    assert (culprit["axis"], culprit["bad"]) == (f"pkg.{truth['package']}", truth["first_bad"])
    assert {f"pkg.{name}" for name in truth["moved_with_it"]} <= set(culprit["moved_with"])
    assert answer["stacks"] <= 25
    assert answer["way_out"]["constraints"][0] == f"{truth['package']}=={culprit['good']}"


def test_two_conda_files(tm):
    for name, torch in (("old.yml", "2.4"), ("new.yml", "2.8")):
        tm.write(
            name, f"channels: [conda-forge]\ndependencies: [python=3.11, pytorch={torch}, numpy]"
        )
    shutil.copy(CASES / "regressions/load_numpy_checkpoint.py", tm.folder / "repro.py")
    answer = tm.json("bisect", "repro.py", "--good=old.yml", "--bad=new.yml", HERE)
    assert culprits(answer) == [("conda.pytorch", "2.5.1", "2.6.0")]


def test_the_lowest_libstdcxx_with_a_symbol(tm):
    tm.write(
        "repro.py",
        r"""
        import ctypes
        ctypes.CDLL("libstdc++.so.6")
        path = next(line.split()[-1] for line in open("/proc/self/maps") if "libstdc++" in line)
        assert b"GLIBCXX_3.4.30\0" in open(path, "rb").read()
        """,
    )
    ends = ("--good=conda.libstdcxx-ng=14", "--bad=conda.libstdcxx-ng=9")
    answer = tm.json("bisect", "repro.py", *ends, *BARE, HERE)
    # GCC 12 brought that version of the symbols.
    assert culprits(answer) == [("conda.libstdcxx-ng", "12.1.0", "11.4.0")]


def test_opencv_gets_its_system_libraries_from_conda(tm, docker):
    asked = (
        "--run",
        "python -c 'import cv2'",
        "--requires=opencv-python",
        "--runtime=docker",
        *BARE,
    )
    assert "cannot open shared object" in tm.result(*asked, code=1)["root"]
    assert tm.result(*asked, "--conda=libgl", "--conda=libglib")["status"] == "pass"
