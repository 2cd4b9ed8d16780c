"""Real runs on their way to being published."""

import json
import os
import subprocess
import sys
from pathlib import Path

import yaml
from driver import BARE, ROOT, statuses

from torchmatrix.environments.settings import Settings

LEAKY = """
import os, sys
print("token is", os.environ["MY_TOKEN"], "in", sys.argv[1], flush=True)
print({"DEPLOY_KEY": open(sys.argv[1] + "/key").read()}, flush=True)
print("METRIC length=%d" % len(os.environ["MY_TOKEN"] + os.environ["API_KEY"]))
raise OSError("no " + os.environ["API_KEY"] + " for " + os.environ["INDEX"] + " in " + sys.argv[1])
"""


def shell(tm, script, folder=None, **more):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    env = {**os.environ, **tm.env, "PATH": path, **more}
    return subprocess.run(
        ["bash", "-e", "-c", script], cwd=folder or tm.folder, env=env, capture_output=True
    )


def test_no_secret_and_no_home_reaches_the_store_or_a_report(tm, index, runtime):
    home = tm.folder.parent
    index.password = "index-pw"
    index.add("lib", "1.0")
    url = index.url.replace("://", "://user:index-pw@")
    tm.env |= {"HOME": str(home), "MY_TOKEN": "from-host", "INDEX": url}
    tm.env["TORCHMATRIX_CACHE"] = str(Settings.load().cache)
    tm.write("my.py", LEAKY)
    data = tm.write("data/key", "from-file").parent
    results = tm.results(
        *(tm.folder / "my.py", *BARE, runtime, "--index", url, "--requires=lib", "--mount", data),
        *("--env=MY_TOKEN", "--env=INDEX", "-aenv.API_KEY=first-key", "-aenv.API_KEY=other"),
        *("--", data),
        code=1,
    )
    assert len({result["stack"]["env.API_KEY"] for result in results}) == 2
    assert {result["root"] for result in results} == {
        f"OSError: no [secret] for {index.url} in ~/{tm.folder.name}/data"
    }
    for suffix in ("txt", "md", "html", "json", "csv", "xml", "svg"):
        tm("report", "-o", f"results/r.{suffix}")
    tm("export", "-o", "results/export.json")
    tm.write("results/shown", tm("show", "1").stdout)
    assert "token is [secret]" in (tm.folder / results[0]["log"]).read_text()
    for file in filter(Path.is_file, (tm.folder / "results").rglob("*")):
        for secret in (str(home), "index-pw", "from-host", "from-file", "first-key"):
            assert secret.encode() not in file.read_bytes(), (file, secret)

    index.password = None
    command = results[0]["command"].replace(" run ", " run --json ", 1)
    (again,) = json.loads(shell(tm, command, home, API_KEY="first-key").stdout)["results"]
    assert (again["root"], again["metrics"]) == (results[0]["root"], {"length": 18})


def test_the_commands_of_the_example_workflow_publish_a_red_table(tm, tmp_path):
    jobs = yaml.safe_load((ROOT / "docs/publish.yml").read_text())["jobs"]
    steps = {s["id"]: s.get("run") for job in jobs.values() for s in job["steps"] if "id" in s}
    tm("init")
    tm.write(
        "matrix.toml",
        """
        axes = { torch = "none", env.CODE = ["0", "it's $(1)"] }
        workloads.w.run = "sh -c 'test \\"$CODE\\" = 0'"
        """,
    )
    output, summary = tmp_path / "output", tmp_path / "summary"
    tm.env |= {"GITHUB_OUTPUT": str(output), "GITHUB_STEP_SUMMARY": str(summary)}
    assert shell(tm, steps["list"]).returncode == 0
    for number, cell in enumerate(json.loads(output.read_text().removeprefix("cells="))):
        assert shell(tm, steps["cell"], CELL=cell, NUMBER=str(number)).returncode == 0
        (tm.folder / "results").rename(tmp_path / f"runner-{number}")
    assert summary.read_text().count("1 result: 1 ") == 2
    assert [shell(tm, steps[name]).returncode for name in ("publish", "check")] == [0, 1]
    assert statuses(tm.json("report", "all")["results"]) == ["pass", "fail"]
    assert "2 results: 1 pass, 1 fail" in summary.read_text()
    assert "1 fail, 1 pass on CPU" in (tm.folder / "site/badge.svg").read_text()
