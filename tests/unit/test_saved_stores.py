"""What any release has stored or exported opens whole."""

import contextlib
import json
import shutil

import pytest
from driver import ROOT
from serving import Server

from torchmatrix.report import formats
from torchmatrix.store import Store
from torchmatrix.store.database import STORE_FORMAT

pytestmark = pytest.mark.parametrize("number", range(1, STORE_FORMAT + 1))


def holds(now, then):
    """Keys may have been added since, at any depth."""
    if isinstance(then, dict):
        return all(key in now and holds(now[key], value) for key, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


@pytest.fixture
def saved(tm, number):
    tm.env["HOME"] = str(tm.folder.parent)
    folder = ROOT / f"tests/stores/format-{number}"
    return folder, json.loads((folder / "printed.json").read_text())


def test_a_store(tm, saved):
    folder, printed = saved
    shutil.copytree(folder / "local", tm.folder / "results/local")
    for run in printed["runs"]:
        assert holds(tm.json("report", run["id"]), run), run["id"]
    with contextlib.closing(Store(tm.folder / "results")) as store:
        assert set(store.run_ids()) == {run["id"] for run in printed["runs"]}
        for run, style in ((run, style) for run in store.runs() for style in formats.Format):
            assert formats.render(run, style, store.log_path)
        keys = store.db.query("SELECT DISTINCT key FROM trials WHERE key IS NOT NULL")
        assert {t.status for (key,) in keys for t in store.trials(key)} == {"pass", "fail"}
    assert "AssertionError: naïve" in tm("show", printed["runs"][0]["id"], "--log").stdout
    assert tm("repair").stdout == "The store is sound.\n"
    with contextlib.closing(Server(tm, "--run=true")) as server:
        assert holds(server.get("jobs"), printed["jobs"])


def test_an_export(tm, saved):
    folder, printed = saved
    tm("import", folder / "export.json")
    for run in printed["runs"]:
        results = [{**result, "log": None} for result in run["results"]]
        imported = tm.json("report", run["id"])
        imported["results"] = [{**result, "log": None} for result in imported["results"]]
        assert holds(imported, {**run, "results": results}), run["id"]
