"""A cell that is not what was asked for is an error, whatever the workload's exit code."""

import sys

import pytest
from driver import BARE, log_of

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


SHADOWING = """
    import multiprocessing, os, signal, subprocess, sys
    def load():
        import dep
    def child(method):
        process = multiprocessing.get_context(method).Process(target=load)
        process.start()
        process.join()
    if __name__ == "__main__":
        exec(sys.argv[1])
"""
ESCAPES = [
    "load(); os._exit(0)",
    "load(); os.execvp('true', ['true'])",
    "load(); os.abort()",
    "load(); os.kill(os.getpid(), signal.SIGKILL)",
    "load(); del sys.modules['dep']",
    "child('fork')",
    "child('forkserver')",
    "os.environ['BROKEN'] = '1'; load()",
    "subprocess.call([sys.executable, '-c', 'import dep'], env={})",
    "subprocess.call([sys.executable, '-m', 'dep'])",
]


@pytest.mark.parametrize(
    "python", ["3.6", pytest.param("3.11,latest", marks=pytest.mark.acceptance)]
)
def test_a_shadow_is_seen_however_its_process_ends(tm, index, runtime, python):
    index.add("dep", "1.0")
    tm.write("dep.py", "import os; assert 'BROKEN' not in os.environ")
    tm.write("my.py", SHADOWING)
    ways = [*ESCAPES, "import importlib.util as u; assert u.find_spec('dep'); os._exit(0)"]
    flags = ["-aparam.code=" + way.replace(",", "\\,") for way in ways]
    flags += ["-apkg.dep=1.0", f"-apython={python}"]
    results = tm.results(*BARE, runtime, *flags, "my.py", "{code}", code=3)
    assert {(r["asked"]["param.code"], r["kind"]) for r in results} == {
        *((way, "mismatch") for way in ESCAPES),
        (ways[-1], None),
    }


def test_the_witness_leaves_no_trace_in_imports(tm):
    tm.write("warns.py", "import warnings; warnings.warn('old', stacklevel=2); 1 / 0")
    tm.write("my.py", "import warns")
    log = log_of(tm.result("my.py", *BARE, "--runtime=process", code=1))
    assert "my.py:1: UserWarning: old" in log
    assert log.count('File "') == 2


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
