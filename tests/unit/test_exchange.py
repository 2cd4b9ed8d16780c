"""Export, import and merging."""

import gzip
import json

import pytest
from samples import A100, HOST, ON_GPU, V100, failure, result, run, save

from torchmatrix.analysis.newest import candidates
from torchmatrix.definition.rules import Rule
from torchmatrix.model.lock import Lock, Locked
from torchmatrix.model.results import Status
from torchmatrix.report.verdict import verdict
from torchmatrix.store.merge import merged

LOCK = Lock("3.11.1", 17, (Locked("six", "1.0", "six-1.0.whl", "ab"),), "2024-01-01", "today")
CELL = {"torch": "2.10.0"}
PASS, FAIL = result(CELL, **ON_GPU), failure(CELL, **ON_GPU, lock=LOCK, log="the log é\n")


def exported(tm, name, *runs):
    save(tm.folder / name, *runs)
    tm("export", "all", "--results", name, "-o", f"{name}.json")
    return tm.folder / f"{name}.json"


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_two_hosts_become_one_table_and_importing_again_changes_nothing(tm):
    one = exported(tm, "a", run(PASS, name="0000000a", host=A100))
    two = exported(tm, "v", run(FAIL, name="0000000b", host=V100))
    two.write_bytes(gzip.compress(two.read_bytes()))
    assert tm.json("import", one, two)["runs"] == {"0000000a": "new", "0000000b": "new"}
    table = tm.json("report", "all")["results"]
    assert [(r["stack"]["gpu"], r["stack"]["driver"], r["status"]) for r in table] == [
        ("A100", "550.54", "pass"),
        ("V100", "535.1", "fail"),
    ]
    text = tm("report", "0000000a", "0000000b").stdout
    assert "Host a: " in text and "Host v: " in text and "GPU A100" in text
    assert tm("show", "0000000b.1", "--log").stdout == "the log é\n"
    assert tm.json("show", "0000000b.1")["lock"] == LOCK.to_json()
    before = contents(tm.folder / "results")
    assert tm("import", two, one, one).stdout.count("already here") == 2
    assert contents(tm.folder / "results") == before


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_small_export_is_imported_under_a_memory_limit(tm, pack):
    file = exported(tm, "a", run(PASS, name="0000000a"))
    file.write_bytes(pack(file.read_bytes()))
    tm.prefix = ["prlimit", f"--as={1 << 30}"]
    assert tm.json("import", file)["runs"] == {"0000000a": "new"}


def test_an_export_that_does_not_fit_in_memory_is_one_message(tm):
    with (tm.folder / "huge.json").open("wb") as stream:
        stream.truncate(1 << 30)
    tm.prefix = ["prlimit", f"--as={256 << 20}"]
    assert "out of memory" in tm.refusal("import", "huge.json", code=3)


def test_a_run_exported_early_is_completed_and_never_set_back(tm):
    early, late = exported(tm, "e", run(PASS, planned=2)), exported(tm, "l", run(PASS, FAIL))
    outcomes = [tm.json("import", file)["runs"]["0000000a"] for file in (early, late, early)]
    assert outcomes == ["new", "completed", "known"]
    assert len(tm.json("report")["results"]) == 2


def test_another_run_of_the_same_id_is_refused_with_all_that_came_with_it(tm):
    save(tm.folder / "results", run(PASS))
    other = exported(tm, "o", run(PASS, name="0000000c", day=1), run(FAIL, host=V100))
    assert "another run with the id" in tm.refusal("import", other)
    assert [each["id"] for each in tm.json("report", "all")["merged"]] == ["0000000a"]


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ('"format": 1', '"format": 2', "upgrade torchmatrix"),
        ('"kind": "torchmatrix-export"', '"kind": 1', "not an export"),
        ('"logs"', "", "cut short"),
        ('"status": "fail"', '"status": "fine"', "runs.0.results.0.status"),
        ('"id": "0000000a.1"', '"id": "../x"', "bad result"),
        ('"cores": 2, ', "", "cores"),
        ('"gpus": []', '"gpus": "A100"', "runs.0.host.gpus"),
        ('"predictions": []', '"predictions": [{}]', "runs.0.results.0.predictions.0.target"),
        ('"bisect": null', '"bisect": {"verdict": 1}', "damaged"),
        ('"seconds": null', '"seconds": NaN', "not an export"),
    ],
)
def test_a_damaged_file_is_refused_and_nothing_is_imported(tm, old, new, said):
    file = exported(tm, "a", run(FAIL))
    assert old in file.read_text()
    (bad := tm.folder / "bad.json").write_text(file.read_text().replace(old, new))
    assert said in tm.refusal("import", file, bad)
    assert not (tm.folder / "results").exists()


def test_the_name_of_an_imported_log_never_becomes_a_path(tm):
    document = json.loads(exported(tm, "a", run(FAIL, FAIL)).read_text())
    first, second = document["runs"][0]["results"]
    first["log"], second["log"] = "../../../escaped", "../.gitignore"
    document["logs"] = {first["log"]: "text"}
    tm("import", tm.write("b.json", json.dumps(document)))
    assert not list(tm.folder.rglob("escaped"))
    assert tm("show", "1", "--log").stdout == "text"
    assert tm.json("show", "2")["log"] is None


@pytest.mark.parametrize(
    ("later", "host", "status"),
    [
        (PASS, A100, Status.PASS),
        (result(CELL, status=Status.ERROR), A100, Status.FAIL),
        (result(CELL, status=Status.SKIPPED), A100, Status.FAIL),
        (result(CELL), A100, Status.FAIL),
        (PASS, {**A100, "name": "its twin"}, Status.FAIL),
    ],
)
def test_only_a_later_word_from_the_same_place_replaces_a_failure(later, host, status):
    (only,) = merged([run(later, name="0000000b", host=host, day=3), run(FAIL, host=A100)]).results
    assert only.status is status
    assert ("disagrees" in (only.reason or "")) == (later.status.ran and status.failed)


def test_what_an_unfinished_run_lacks_is_missing_until_its_host_finishes_the_same():
    cut_short, other = run(PASS, planned=2), result({"torch": "2.9.1"})
    assert verdict(merged([cut_short, run(other, name="0000000b", day=3)])).tone == "open"
    assert not verdict(merged([cut_short, run(PASS, other, host=A100, day=3)])).clean
    assert verdict(merged([cut_short, run(PASS, other, name="0000000b", day=3)])).clean


@pytest.mark.parametrize(("passes", "status"), [(8, Status.FLAKY), (9, Status.PASS)])
def test_a_flake_goes_only_after_enough_passes(passes, status):
    flake = run(result(CELL, status=Status.FLAKY, runs=3))
    assert merged([flake, run(result(CELL, runs=passes), day=3)]).results[0].status is status


def test_another_hosts_cpu_pass_does_not_hide_that_a_gpu_was_lacking():
    lacking = run(result(CELL, status=Status.SKIPPED, kind="no-gpu"), device="gpu")
    on_cpu = run(result(CELL), name="0000000b", host={**HOST, "name": "laptop"}, day=3)
    assert merged([lacking, on_cpu]).exit_code == 3


def test_the_cells_of_a_fan_out_fill_one_table():
    cells = [{"torch": torch, "glibc": glibc} for torch in ("2.5", "2.6") for glibc in "12"]
    runs = (
        run(result(c), name=f"{n:08}", host={**HOST, "name": str(n)}) for n, c in enumerate(cells)
    )
    assert [{axis: r.asked[axis] for axis in cells[0]} for r in merged(runs).results] == cells


def test_the_newest_stack_is_judged_by_the_node_that_each_result_ran_on():
    on_nodes = run(result(CELL, "a", host=A100), result(CELL, "b", host=V100))
    ranked, wanted = candidates([on_nodes], Rule({}))
    assert [each.objection(wanted, False) for each in ranked] == ["b was not run", "a was not run"]


def test_a_failure_is_a_better_reason_than_a_workload_that_was_not_run():
    failed = result({**CELL, "torch": "9.0.0"}, "b", status=Status.FAIL, root="it broke")
    (newer, _), wanted = candidates([run(result(CELL, "a"), failed)], Rule({}))
    assert newer.objection(wanted, False) == "b: fail, it broke"
