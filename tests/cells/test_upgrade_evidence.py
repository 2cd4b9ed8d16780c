"""The real `upgrade`, `compare` and `newest`, where a verdict of safe would lack its evidence."""

import subprocess

import pytest
from driver import BARE, locked

PROCESS = "--runtime=process"
ENDS = (*BARE, PROCESS, "--from=env.V=0", "--to=env.V=1")


def script(tm, *lines):
    """In it `v` is the side, and `n` counts that side's runs from 1."""
    head = f"""
        import os, sys
        v = int(os.environ["V"])
        with open(f"{tm.folder.parent}/count-{{v}}-{{sys.argv[1:]}}", "a") as f:
            f.write("x")
            n = f.tell()
        if sys.argv[1:] == ["fine"]: sys.exit()
    """
    tm.write("my.py", head + "".join(f"\n        {line}" for line in lines))


def upgrade(tm, *more, code=1):
    return tm.json("upgrade", *ENDS, "-j1", "-aparam.w=fine,it", *more, "my.py", "{w}", code=code)


@pytest.mark.parametrize(
    ("lines", "verdict", "words"),
    [
        (["if n % 3 == 1: os.abort() if v else 1 / 0"], "incomplete", "fails differently"),
        (["assert v, 'wrong'", "assert not v, 'wrong'"], "incomplete", "at my.py:"),
        (["print('METRIC loss=' + ('nan' if v and n == 2 else '1'))"], "regressed", "loss"),
        (["assert v", "print('METRIC loss=nan')"], "incomplete", "loss is not finite"),
        (["print('2 failed, 7 passed in 0.1s')", "assert False"], "incomplete", "its suite fails"),
        (["print(['1 passed', '1 skipped'][v], 'in 0.1s')"], "incomplete", "no test of its suite"),
        (["print('%d passed, %d skipped in 0.1s' % (2 - v, v))"], "incomplete", "2 of its tests"),
        (["print('%s1 passed in 0.1s' % ('1 failed, ' * v))"], "regressed", ""),
    ],
)
def test_what_is_never_safe(tm, lines, verdict, words):
    script(tm, *lines)
    answer = upgrade(tm)
    assert (answer["verdict"], words in (answer["changes"][0]["reason"] or "")) == (verdict, True)


def test_a_median_beyond_the_tolerance_counts_though_the_readings_overlap(tm):
    script(tm, "print('METRIC loss=tensor(%s) acc=1' % (9.0 if v and n != 2 else 0.5))")
    answer = upgrade(tm, "--tolerance=5%")
    assert answer["verdict"] == "regressed"
    assert answer["changes"][0]["drift"] == [{"metric": "loss", "from": 0.5, "to": 9, "over": True}]


@pytest.mark.parametrize(
    ("line", "what"),
    [("pass", "--tolerance"), ("print('METRIC a=1 b=[1, 2]')", "METRIC a=1 b=[1, 2]")],
)
def test_a_tolerance_with_no_number_to_check(tm, line, what):
    script(tm, line)
    answer = upgrade(tm, "--tolerance=5%")
    assert answer["verdict"] == "incomplete"
    assert [each["what"] for each in answer["not_honoured"]] == [what]
    assert f"Not honoured: {what}" in tm("report").stdout
    assert '<error message="upgrade incomplete; ' in tm("report", "-f", "junit").stdout
    assert upgrade(tm, code=0)["verdict"] == "safe"


def test_a_lucky_pass_erases_nothing_and_a_changed_script_does(tm):
    script(tm, "assert n % 2")
    arguments = ("run", *BARE, PROCESS, "-aenv.V=0", "my.py")
    first = tm.json(*arguments, "--repeat=4", "-j1", code=1)["id"]
    tm(*arguments, "--fresh")
    assert "pass in doubt" in tm("report", "-f", "badge").stdout
    assert "my: flaky" in tm("newest", code=1).stdout
    assert tm.json("report", "all")["results"][0]["status"] == "flaky"
    assert tm.json("compare", first, "latest", code=1)["verdict"] == "incomplete"
    script(tm, "pass")
    tm(*arguments)
    assert tm.json("newest")["workloads"] == ["my"]


@pytest.fixture
def freezes(tm, index):
    """Gives the answer of an upgrade of lib from 1.0.0, with more lines in both files."""
    index.add_torch("2.0.0", "2023-01-01")
    for major, date in enumerate(("2022-01-01", "2022-06-01", "2025-01-01"), 1):
        index.add("lib", f"{major}.0.0", date)

    def answer(new, both="", *more, code):
        tm.write("old.txt", f"torch==2.0.0\nlib==1.0.0\n{both}")
        tm.write("new.txt", f"torch==2.0.0\n{new}\n{both}")
        ends = ("--from=old.txt", "--to=new.txt", "--requires=lib", "--repeat=1", *more)
        return tm.json("upgrade", "--run=true", PROCESS, *ends, code=code)

    return answer


def test_a_freeze_that_is_installed_whole_is_safe_and_its_pins_hold(freezes, index):
    index.add("pip", "24.0")
    answer = freezes("lib==2.0.0", "# a comment\npip==24.0", code=0)
    assert [locked(result)["lib"] for result in answer["results"]] == ["1.0.0", "2.0.0"]
    assert answer["not_honoured"] == []


@pytest.mark.parametrize(
    ("new", "both", "what"),
    [
        ("lib==2.0.0", "unused==1.0", "unused 1.0"),
        ("lib==2.0.0", "-e /src/mine", "-e /src/mine"),
        ("lib==2.0.0", "dated==20240930", "dated 20240930"),
        ("lib==2.0.0+mine", "", "lib 2.0.0+mine"),
        ("lib==9.0.0", "", "lib 9.0.0"),
        ("lib==2.0.0", "old @ hg+ssh://me:pw@host/old", "old @ hg+ssh://host/old"),
    ],
)
def test_an_upgrade_that_left_out_part_of_a_freeze_is_incomplete(freezes, new, both, what):
    answer = freezes(new, both, code=1)
    assert answer["verdict"] == "incomplete"
    assert [each["what"] for each in answer["not_honoured"]] == [what]


def test_a_run_and_a_bisect_name_what_they_left_out(tm, freezes):
    freezes("lib==2.0.0", "unused==1.0", code=1)
    command = ("--run=true", PROCESS, "--requires=lib")
    assert "Not honoured: unused 1.0" in tm("run", *command, "-a", "old.txt").stdout
    ends = ("--good=old.txt", "--bad=new.txt", "--min-rate=0.9")
    answer = tm.json("bisect", *command, *ends, code=1)
    assert (answer["verdict"], answer["not_honoured"][0]["what"]) == ("inconclusive", "unused 1.0")


@pytest.mark.parametrize(
    ("after", "better", "flags", "verdict"),
    [
        ("70 + n % 3", "higher", [], "regressed"),
        ("70 + n % 3", "lower", ["--tolerance=5%"], "safe"),
        ("125", "lower", [], "regressed"),
        ("85", "higher", [], "safe"),
        ("85", "higher", ["--max-slowdown=10%"], "regressed"),
        ("30 if n == 2 else 100", "higher", [], "safe"),
    ],
)
def test_a_metric_with_a_direction_needs_no_flag(tm, after, better, flags, verdict):
    script(tm, f"print('METRIC speed=%s better={better}' % (({after}) if v else 100))")
    answer = tm.json("upgrade", *ENDS, *flags, "my.py", code=int(verdict != "safe"))
    assert answer["verdict"] == verdict
    assert all(len(result["readings_alone"]["speed"]) >= 3 for result in answer["results"])


def test_speeds_from_an_earlier_command_do_not_count(tm):
    """The file stands for how fast the machine is on that day."""
    speed = tm.write("../speed", "100")
    script(tm, f"print('METRIC s=%d better=higher' % (int(open({str(speed)!r}).read()) >> v % 2))")
    upgrade = ("upgrade", *BARE, PROCESS, "my.py", "--from=env.V=0")
    assert tm.json(*upgrade, "--to=env.V=1", code=1)["verdict"] == "regressed"
    speed.write_text("200")
    assert tm.json(*upgrade, "--to=env.V=3", code=1)["verdict"] == "regressed"
    speed.write_text("60")
    assert tm.json(*upgrade, "--to=env.V=2")["verdict"] == "safe"
    run = ("run", *BARE, PROCESS, "my.py", "-aenv.V=4", "-j1")
    runs = [tm.json(*run, f"--repeat={repeat}") for repeat in (3, 5)]
    assert runs[1]["results"][0]["reused_runs"] == 3
    assert tm.json("compare", *(each["id"] for each in runs), code=1)["verdict"] == "incomplete"


def test_a_bisect_does_not_blame_a_version_for_a_machine_that_got_slower(tm):
    speed = tm.write("../speed", "100")
    script(tm, f"print('METRIC s=%s better=higher' % open({str(speed)!r}).read())")
    tm("run", *BARE, PROCESS, "my.py", "-aenv.V=0", "-aenv.V=1", "--repeat=6", "-j1")
    speed.write_text("50")
    ends = ("--good=env.V=0", "--bad=env.V=3")
    answer = tm.json("bisect", *BARE, PROCESS, "my.py", *ends, "--metric=s", code=1)
    assert (answer["culprits"], answer["reused"]) == ([], 0)


def test_a_direction_that_cannot_be_read_is_never_safe(tm):
    script(tm, "print('METRIC speed=%s better=high' % (10 if v else 100))")
    assert tm.json("upgrade", *ENDS, "my.py", code=1)["verdict"] == "incomplete"


def test_a_comparison_needs_repeats_to_tell_a_slowdown_from_noise(tm):
    script(tm, "print('METRIC speed=%s better=higher' % (50 if v else 100))")
    for repeat, verdict in ((1, "incomplete"), (3, "regressed")):
        arguments = ("run", *BARE, PROCESS, "my.py", "-j1", f"--repeat={repeat}")
        runs = [tm.json(*arguments, f"-aenv.V={v}")["id"] for v in (0, 1)]
        assert tm.json("compare", *runs, code=1)["verdict"] == verdict


def test_the_line_whose_marker_holds_is_the_pin(freezes):
    lines = 'lib==2.0.0 ; python_version >= "3.7"\nlib==1.0.0 ; python_version < "3.7"'
    answer = freezes(lines, 'winonly==1.0 ; sys_platform == "win32"', code=0)
    assert [locked(result)["lib"] for result in answer["results"]] == ["1.0.0", "2.0.0"]


def test_a_requirement_that_pins_the_axis_is_wrong_usage_and_no_culprit(tm, freezes):
    common = ("--run=true", *BARE, "--requires=lib==1.0.0")
    for command, old, new in (("bisect", "--good", "--bad"), ("upgrade", "--from", "--to")):
        said = tm.refusal(command, *common, f"{old}=pkg.lib=1.0.0", f"{new}=pkg.lib=3.0.0")
        assert "requires lib==1.0.0, so it cannot be tried on 3.0.0" in said


def test_data_that_git_ignores_is_named_where_the_script_names_it(tm):
    subprocess.run(["git", "init", "-q", tm.folder], check=True)
    for name, text in {".gitignore": "data*\nunused", "data/a": "", "unused": ""}.items():
        tm.write(name, text)
    tm.write("my.py", "import glob\nfor name in glob.glob('data/*'): 1 / 0")
    for arguments in (("upgrade", *ENDS), ("run", *BARE, PROCESS)):
        assert [each["what"] for each in tm.json(*arguments, "my.py")["not_honoured"]] == ["data"]
    tm.write("my.py", "open('data/a')")
    ends = ("--good=env.V=0", "--bad=env.V=1")
    assert tm.json("bisect", *BARE, PROCESS, *ends, "my.py", code=1)["verdict"] == "inconclusive"


@pytest.mark.parametrize(("line", "torch"), [("numpy==1.0.0", "none"), ("torch==2.0.0", "2.0.0")])
def test_a_torch_that_replaces_none_of_the_files_supersedes_no_pin(tm, freezes, line, torch):
    tm.write("freeze.txt", f"{line}\nlib==1.0.0")
    (cell,) = tm.cells("--requires=lib", "-a", "freeze.txt", f"-atorch={torch}")
    assert locked(cell)["lib"] == "1.0.0"
