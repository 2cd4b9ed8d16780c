"""Commands that would pass without running the user's code are refused, and no others."""

import json
import re
import shlex
from pathlib import Path

import pytest
from driver import ROOT

from torchmatrix.definition.flags import Flags, build_matrix
from torchmatrix.util.errors import UsageError

TEST = "def test_x():\n    assert False\n"
CASE = "import unittest\nclass Checks(unittest.TestCase):\n    def test_x(self): self.fail()\n"
MAIN = "if __name__ == '__main__':\n    "


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def as_script(name, text, *arguments):
    Path(name).write_text(text)
    return build_matrix(Flags(script=[name, *arguments])).workloads[0].command


def as_list(words):
    Path("matrix.toml").write_text(f"workloads.w.run = {json.dumps(words)}")
    return build_matrix(Flags()).workloads[0].command


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("n.ipynb", '{"cells": [], "metadata": {}}', "--run 'ipython n.ipynb'"),
        ("n.ipynb", '{"cells": [{"execution_count": null}]}', "is a notebook"),
        ("renamed.py", '{"cells": []}', "not a Python program"),
        ("rows.jsonl", '{"a": 1}\n{"a": 2}', "not a Python program"),
        ("config.yaml", "epochs: 3", "not a Python program"),
        ("requirements.txt", "torch==2.1", "not a Python program"),
        ("notes.md", "# Title", "not a Python program"),
        ("kernel.cu", "int main() {}", "not a Python program"),
        ("check", "#!/usr/bin/env bash\necho a b", "--run 'bash check'"),
        ("a.py", "import torch\ndef main():\n    assert False", "never calls it"),
    ],
)
def test_a_file_that_is_no_program_is_refused(name, text, words):
    with pytest.raises(UsageError) as raised:
        as_script(name, text)
    assert words in str(raised.value)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("test_a.py", TEST),
        ("a.py", TEST),
        ("a.py", "async " + TEST),
        ("a.py", CASE),
        ("a.py", "class TestIt:\n    def test_x(self): assert False"),
        ("a.py", "import torch\ntorch.manual_seed(0)\nX = torch.ones(2)\n" + TEST),
        ("a.py", "import pytest\npytest.importorskip('torch')\n@pytest.mark.slow\n" + TEST),
        ("a_test.py", "def load(): return 1\nDATA = load()\nprint(DATA)\n" + TEST),
        ("test_a.py", "import subprocess\nsubprocess.run(['make'])\n" + TEST),
        ("test_a.py", "def gpu(f):\n    def g(): f()\n    return g\n@gpu\n" + TEST),
        ("test_a.py", "from samples import run\nSAMPLE = run()\n" + TEST),
        ("test_a.py", "def apply(f): return f()\nSAMPLE = apply(list)\n" + TEST),
        ("test_a.py", TEST + "def main(): test_x()"),
        ("test_a.py", TEST + MAIN + "print('use pytest')"),
        ("test_a.py", CASE + "instantiate_device_type_tests(Checks, globals())"),
    ],
)
def test_tests_that_nothing_calls_go_to_pytest_and_never_to_python(name, text):
    assert as_script(name, text) == ("python", "-m", "pytest", name)
    with pytest.raises(UsageError, match="defines tests") as raised:
        as_list(["python", name])
    assert raised.value.tip == f"use: --run 'python -m pytest {name}' --requires pytest"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("test_a.py", ""),
        ("test_a.py", "import torch\nassert torch.ones(1)"),
        ("test_a.py", TEST + "test_x()"),
        ("test_a.py", TEST + "def main(): test_x()\n" + MAIN + "main()"),
        ("test_a.py", TEST + "def train(): pass\n" + MAIN + "train()"),
        ("test_a.py", TEST + MAIN + "mp.spawn(test_x)"),
        ("test_a.py", TEST + MAIN + "sys.exit(pytest.main([__file__]))"),
        ("test_a.py", TEST + "subprocess.check_call(['python', '-m', 'pytest', __file__])"),
        ("test_a.py", TEST + "[f() for n, f in list(globals().items()) if n[:4] == 'test']"),
        ("test_a.py", "def now(f): f()\n@now\n" + TEST),
        ("test_a.py", "ALL = []\n@ALL.append\n" + TEST + "for each in ALL: each()"),
        ("test_a.py", CASE + MAIN + "unittest.main()"),
        ("test_a.py", CASE + MAIN + "run_tests()"),
        ("test_a.py", CASE + "unittest.TextTestRunner().run(loader.discover('.'))"),
        ("test_a.py", CASE + "Checks().test_x()"),
        ("train.py", TEST + "for step in range(3): model.step()"),
        ("train.py", "class Model(Module):\n    def test_step(self): pass"),
        ("jit.py", "import torch\n@torch.jit.script\ndef main(x): return x"),
        pytest.param("sum.py", "x = 1" + " + 1" * 1500, id="a deep expression"),
        ("repro.txt", "import torch"),
        ("newer.py", "a syntax of the future"),
    ],
)
def test_a_script_that_runs_its_code_is_accepted(name, text):
    assert as_script(name, text) == ("python", name)


def test_the_bundled_workloads_are_accepted():
    for script in ROOT.glob("matrix/workloads/*.py"):
        assert build_matrix(Flags(script=[str(script)])).workloads[0].name == script.stem


@pytest.mark.parametrize(
    "command",
    [
        "python test_a.py",
        "python3.11 -u -W error -Xdev ./test_a.py -v",
        "python -m test_a",
        "./test_a.py",
        "env A=1 timeout 60 python test_a.py",
        "torchrun --nproc-per-node 2 test_a.py",
        "python -m torch.distributed.run --standalone test_a.py",
        "bash -ec 'echo start; A=1 python test_a.py | tee log'",
    ],
)
def test_the_script_is_found_in_a_command(command):
    Path("test_a.py").write_text(TEST)
    with pytest.raises(UsageError, match="defines tests"):
        build_matrix(Flags(run=command))
    with pytest.raises(UsageError, match="defines tests"):
        as_list(shlex.split(command))


@pytest.mark.parametrize(
    "command",
    [
        "pytest test_a.py",
        "python -m pytest test_a.py",
        "python -munittest test_a.py",
        "python runner.py test_a.py",
        "python -c pass test_a.py",
        "torchrun -m pytest test_a.py",
        "sh -c 'cd other && python test_a.py'",
        "sh -c 'python \"$0\"' a.py",
    ],
)
def test_a_file_that_python_does_not_get_as_its_script_is_left_alone(command):
    Path("test_a.py").write_text(TEST)
    assert build_matrix(Flags(run=command)).workloads[0].command == tuple(shlex.split(command))


@pytest.mark.parametrize(
    ("command", "words"),
    [("python -i a.py", "even after an error"), ("sh -c python a.py", "sh -c 'python a.py'")],
)
def test_a_command_that_cannot_fail_is_refused(command, words):
    with pytest.raises(UsageError, match=words):
        build_matrix(Flags(run=command))


@pytest.mark.parametrize(
    "line",
    [
        "python a.py && python b.py",
        "python a.py -v || exit 1",
        "python a.py -v ; python b.py",
        "python a.py | mytool",
        "python a.py & wait",
        "python a.py < cases.txt",
        "python a.py > log 2>&1 && python b.py",
    ],
)
def test_operators_in_a_list_are_refused_with_the_shell_command(line):
    with pytest.raises(UsageError, match=re.escape(f"sh -c '{line}'")):
        as_list(line.split())


@pytest.mark.parametrize(
    "words",
    [
        ["sh", "-c", "a && b"],
        ["find", ".", "-exec", "python", "{}", ";", "-print"],
        ["find", ".", "-exec", "true", ";", "(", "-true", ")"],
        ["expr", "a", "<", "b"],
        ["python", "a.py", "--separator", ";", "rows.csv"],
        ["python", "a.py", "--operator", "&&"],
        ["python", "a.py", "1", "|", "2", ">=2.1"],
    ],
)
def test_operators_that_a_program_reads_are_kept(words):
    assert as_list(words) == tuple(words)


def test_operators_among_a_scripts_arguments():
    assert as_script("a.py", "", "x", "|", "y", ">", "z")[2:] == ("x", "|", "y", ">", "z")
    for operator in ("&&", ";"):
        with pytest.raises(UsageError, match="does not run in a shell") as raised:
            as_script("a.py", "", operator, "python", "b.py")
        as_text = raised.value.tip.rpartition(": ")[2]
        assert operator in build_matrix(Flags(run=as_text)).workloads[0].command
