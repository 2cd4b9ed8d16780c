"""A cell that is not what was asked for is an error, whatever the workload's exit code."""

import sys

import pytest
from driver import BARE

IMPORT = ("--run", "python -c 'import torch'")


def mismatch(tm, *arguments):
    result = tm.result(*arguments, code=3)
    assert (result["status"], result["kind"], result["reused"]) == ("error", "mismatch", False)
    return result


def test_a_wheel_that_holds_another_version(tm, index, runtime):
    index.add_torch("2.1.0", code="__version__ = '2.0.0+cu117'")
    for _ in range(2):
        result = mismatch(tm, *IMPORT, runtime)
        assert result["reason"] == "asked for torch 2.1.0, but 2.0.0+cu117 was loaded"
        assert result["loaded"]["torch"] == "2.0.0"


def test_a_local_version_is_no_mismatch(tm, index):
    index.add_torch("2.1.0", code="__version__ += '+cu121'")
    assert tm.result(*IMPORT)["loaded"]["torch"] == "2.1.0"


@pytest.mark.parametrize(("module", "flags"), [("torch", ()), ("numpy", ("-apkg.numpy=1.0",))])
def test_the_workloads_folder_shadows_the_version_under_test(tm, index, runtime, module, flags):
    index.add_torch("2.1.0")
    tm.write(f"{module}/__init__.py", "__version__ = '2.1.0'")
    result = mismatch(tm, "--run", f"python -c 'import {module}'", runtime, *flags)
    assert "not from the cell's packages" in result["reason"]


def test_a_swapped_cudnn_that_is_not_the_one_loaded(tm, index):
    index.add("nvidia-cudnn-cu12", "9.1.0.70")
    index.add("nvidia-cudnn-cu12", "9.5.1.17")
    stubborn = "class backends:\n class cudnn:\n  version = lambda: 90100"
    index.add_torch("2.1.0", code=stubborn, requires=["nvidia-cudnn-cu12==9.1.0.70"])
    assert tm.result(*IMPORT, "-acudnn=9.1")["loaded"]["cudnn"] == "9.1.0"
    result = mismatch(tm, *IMPORT, "-acudnn=9.5")
    assert result["reason"] == "asked for cuDNN 9.5.1.17, but 9.1.0 was loaded"


def test_a_script_that_escapes_to_the_hosts_python(tm):
    tm.write("my.py", f"#!{sys.executable}\nimport time; time.sleep(0.5)").chmod(0o755)
    result = mismatch(tm, "--run", "./my.py", *BARE, "--runtime=process")
    assert "not the cell's Python" in result["reason"]


def test_a_torch_that_cannot_be_imported_fails_even_a_workload_that_ignores_it(tm, index):
    index.add_torch("2.1.0", code="raise ImportError('libx.so: undefined symbol: f')")
    result = tm.result("--run", "true", code=1)
    assert (result["status"], result["kind"]) == ("fail", "undefined-symbol")
