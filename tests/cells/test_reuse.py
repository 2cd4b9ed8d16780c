import subprocess

import pytest
from driver import BARE

RUN = ("my.py", *BARE, "--runtime=process")


@pytest.fixture(autouse=True)
def _script(tm):
    tm.write("my.py", "import helper; assert open('data.txt').read() == helper.WANTED")
    tm.write("helper.py", "WANTED = 'a'")
    tm.write("data.txt", "a")


def test_an_unchanged_trial_is_reused_and_shown_so(tm):
    first, second = tm.result(*RUN), tm.result(*RUN)
    assert (first["reused"], second["reused"], second["log"]) == (False, True, first["log"])
    assert "reused" in tm("report").stdout
    assert not tm.result(*RUN, "--fresh")["reused"]


@pytest.mark.parametrize(("name", "text"), [("helper.py", "WANTED = 'b'"), ("data.txt", "b")])
def test_editing_a_file_beside_the_script_reruns_it(tm, name, text):
    tm.result(*RUN)
    tm.write(name, text)
    assert tm.result(*RUN, code=1)["status"] == "fail"


def test_every_condition_is_part_of_the_key(tm):
    tm.result(*RUN)
    for change in (
        "--timeout=77s",
        "-aglibc=2.17",
        "-apython=3.6",
        "-amemory=1G",
        "-aenv.A=1",
        "arg",
    ):
        assert not tm.result(*RUN, change)["reused"], change
    for value, reused in (("1", False), ("1", True), ("2", False)):
        tm.env["TOKEN"] = value
        assert tm.result(*RUN, "--env=TOKEN")["reused"] is reused


def test_another_runtime_is_another_trial(tm, docker):
    tm.result(*RUN)
    assert not tm.result(*RUN, "--runtime=docker")["reused"]


def test_repeat_tops_up_and_each_trial_counts_once(tm):
    assert tm.result(*RUN, "--repeat=2")["runs"] == 2
    twice = tm.results(*RUN, "--repeat=3", "-aglibc=2.28,rocky8")
    assert [(r["runs"], r["reused"]) for r in twice] == [(3, False)] * 2
    assert (tm.result(*RUN)["runs"], tm.result(*RUN, "--repeat=3")["reused"]) == (3, True)


def test_a_flake_is_not_forgotten(tm):
    marker = tm.folder.parent / "marker"
    tm.write("my.py", f"import os; os.mkdir({str(marker)!r})")
    result = tm.result(*RUN, "--repeat=3", code=1)
    assert (result["status"], result["runs"], result["failures"]) == ("flaky", 3, 2)
    marker.rmdir()
    assert "failed in 2 of 4 stored runs" in tm.result(*RUN, "--fresh")["reason"]
    assert tm.result(*RUN, code=1)["status"] == "flaky"


def test_what_the_key_cannot_cover_is_never_reused(tm):
    data = tm.write("../data/file", "").parent
    tm.write("skip.py", "raise SystemExit(125)")
    for arguments, code in (
        ((*RUN, "--network"), 0),
        ((*RUN, "--mount", data), 0),
        (("skip.py", *RUN[1:]), 1),
    ):
        assert [tm.result(*arguments, code=code)["reused"] for _ in range(2)] == [False, False]


def test_a_declared_mount_is_reused_until_it_changes(tm):
    data = tm.write("../data/file", "a").parent
    arguments = (*RUN, "--mount", data, "--input", data)
    assert [tm.result(*arguments)["reused"] for _ in range(2)] == [False, True]
    tm.write("../data/file", "b")
    assert not tm.result(*arguments)["reused"]


def test_a_file_that_git_ignores_is_named_and_can_be_declared(tm):
    subprocess.run(["git", "init", "-q", tm.folder], check=True)
    tm.write(".gitignore", "data.txt\nmy.py\n")
    assert "git ignores data.txt" in tm.result(*RUN, code=1)["reason"]
    assert tm.result(*RUN, "--input=data.txt")["status"] == "pass"


def test_a_known_failure_is_red_but_not_in_the_exit_code(tm):
    definition = """
        axes = {{ torch = "none", glibc = ["2.17", "2.28"] }}
        expect = [{{ glibc = "{}", kind = "{}" }}]
        workloads.w.run = "python -c 'import os; assert os.confstr(2) != \\"glibc 2.17\\"'"
    """
    for glibc, kind, code in (
        ("<2.28", "assertion", 0),
        ("<2.28", "hang", 1),
        ("2.28", "assertion", 1),
    ):
        tm.write("matrix.toml", definition.format(glibc, kind))
        old, new = tm.results(code=code)
        assert (old["status"], old["expected"], new["status"]) == ("fail", code == 0, "pass")
    assert "listed under [[expect]]" in new["reason"]
