"""Long runs on real releases."""

import json
import subprocess
import sys

import pytest
from driver import ROOT, statuses

pytestmark = pytest.mark.acceptance


def test_the_default_matrix_is_the_same_in_both_runtimes(tm, docker):
    def table(runtime):
        keys = ("asked", "stack", "workload", "status", "kind", "root", "loaded", "lock", "tier")
        return [{key: r[key] for key in keys} for r in tm.results(f"--runtime={runtime}")]

    in_docker = table("docker")
    assert in_docker == table("process")
    rows = {tuple(r["asked"].values()): r for r in in_docker}
    assert {cell: r["status"] for cell, r in rows.items() if r["status"] != "pass"} == {
        ("1.12.1", "2.41"): "fail",
        ("2.16.0", "2.17"): "incompatible",
        ("2.6.0", "2.28", "25.04"): "skipped",
        ("2.6.0", "2.28", "25.09"): "skipped",
    }
    assert rows["2.6.0", "2.28", "9.5"]["loaded"]["cudnn"] == "9.5.1"
    assert statuses(in_docker).count("pass") == 48


def test_torch_1_10_across_glibcs_and_edits(tm, runtime):
    tm.write(
        "my.py", "import helper, torch\nassert torch.ones(helper.N).sum() == int(open('n').read())"
    )
    tm.write("helper.py", "N = 2")
    tm.write("n", "2")
    arguments = ("my.py", "-atorch=1.10.2", "-aglibc=2.17,2.39,2.41", runtime)
    assert statuses(tm.results(*arguments, code=1)) == ["pass", "pass", "fail"]
    assert all(result["reused"] for result in tm.results(*arguments, code=1))
    tm.write("n", "3")
    assert statuses(tm.results(*arguments, code=1)) == ["fail"] * 3
    tm.write("helper.py", "N = 3")
    assert statuses(tm.results(*arguments, code=1)) == ["pass", "pass", "fail"]


@pytest.mark.parametrize("torch", ["1.2.0", "1.5.0", "2.0.0", "2.1.0"])
def test_releases_with_awkward_dependencies(tm, torch):
    """Python 3.6, a source-only future, a late triton, and a setuptools of their time."""
    assert statuses(tm.results("-wsmoke", f"-atorch={torch}", "-aglibc=2.28")) == ["pass"]


def test_torch_compile_gets_its_compiler(tm, runtime):
    tm.write(
        "my.py",
        "import torch\nassert torch.compile(lambda x: x * 2 + 1)(torch.ones(9)).sum() == 27",
    )
    assert statuses(tm.results("my.py", "-atorch=2.6.0", "-aglibc=2.17", runtime)) == ["pass"]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout(tm, tmp_path, source):
    def python(*arguments, executable=sys.executable):
        return subprocess.run(
            [executable, "-m", *arguments], cwd=tm.folder, stdout=subprocess.PIPE, check=True
        )

    target = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        python("build", ROOT, "-o", tmp_path / "dist")
        (target,) = (tmp_path / "dist").glob("*.whl")
    python("virtualenv", tmp_path / "env")
    installed = tmp_path / "env/bin/python"
    python("pip", "install", target, executable=installed)
    run = python("torchmatrix", "run", "--json", "-atorch=1.12.1", executable=installed)
    assert statuses(json.loads(run.stdout)["results"]) == ["pass"] * 12 + ["fail"] * 6
