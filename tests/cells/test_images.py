"""Images and existing environments as cells, and cells as images and shells."""

import io
import os
import pty
import subprocess
import sys

import pytest
from driver import BARE, culprits, log_of, statuses

IMPORT = ("--run", "python -c 'import torch'")
BUG = "raise RuntimeError('the kernel is wrong')"


@pytest.mark.acceptance
def test_a_baked_image_runs_by_itself_and_serves_as_a_stack_or_a_base(tm, index, docker, tag):
    for minor in range(1, 4):
        index.add_torch(f"2.{minor}.0", code=BUG if minor > 2 else "")
    setting = 'env.NOTE=a "b" $c\\'
    baked = tm.json(
        "image", "-atorch=>=2", "-aglibc=2.17", "-apython=3.10", "-a", setting, "-t", tag()
    )
    names = [image["tag"] for image in baked["images"]]
    command = ["python", "-c", "import os, torch; print(torch.__version__, os.environ['NOTE'])"]
    output = docker.containers.run(names[0], command, remove=True, user="4321", network_mode="none")
    assert output.decode() == '2.1.0 a "b" $c\\\n'

    own = tm.result(*IMPORT, f"-aimage={names[0]}")
    assert [own["loaded"][axis][:5] for axis in ("torch", "python", "glibc")] == [
        "2.1.0",
        "3.10.",
        "2.17",
    ]
    assert tm.result(*IMPORT, f"-aimage={names[0]}")["reused"]
    assert tm.repeated(own)["stack"] == own["stack"]
    as_base = tm.result(*IMPORT, f"-aimage={names[2]}", "-atorch=2.2.0")
    assert (as_base["loaded"]["torch"], as_base["loaded"]["glibc"]) == ("2.2.0", "2.17")
    refused = tm.results(
        *IMPORT, f"-aimage={names[0]}", "-aglibc=2.17,2.28", "--runtime=process", code=1
    )
    assert statuses(refused) == ["skipped", "incompatible"]

    ends = (f"--good=image={names[0]}", f"--bad=image={names[2]}")
    answer = tm.json("bisect", *IMPORT, "-aimage=" + ",".join(names), *ends)
    assert (culprits(answer), answer["not_separated"]) == ([("image", *names[1:3])], ["torch"])
    assert "variables, which are not compared" in " ".join(tm("report").stdout.split())

    docker.images.get(names[2]).tag(names[0])
    assert tm.result(*IMPORT, f"-aimage={names[0]}", code=1)["stack"]["torch"] == "2.3.0"
    docker.images.remove(own["glibc_origin"].split()[1])


@pytest.mark.acceptance
def test_an_images_own_libstdcxx_and_variables_are_what_a_cell_gets(tm, docker, tag):
    tm("image", *BARE, "-t", tag("base"))
    recipe = f"""
        FROM {tag("base")}
        RUN cp --remove-destination /cell/python/lib/libstdc++.so.6 /usr/lib64/
        ENV FROM_IMAGE=yes PYTHONHOME=/nowhere
        ENTRYPOINT ["false"]
    """
    docker.images.build(fileobj=io.BytesIO(recipe.encode()), tag=tag("own"), rm=True, forcerm=True)
    script = """
        import ctypes, os, sqlite3
        ctypes.CDLL("libstdc++.so.6")
        assert " /usr/lib64/libstdc++" in open("/proc/self/maps").read()
        assert os.environ["FROM_IMAGE"]
    """
    tm.write("my.py", script)
    assert tm.result("my.py", *BARE, f"-aimage={tag('own')}")["status"] == "pass"


@pytest.mark.acceptance
def test_a_context_builds_the_same_image(tm, index, docker, tag):
    index.add_torch("2.1.0")
    tm("image", "-atorch=2.1.0", "--context=out", "--runtime=process")
    docker.images.build(path=str(tm.folder / "out"), tag=tag("built"), rm=True, forcerm=True)
    command = ["python", "-c", "import torch; print(torch.__version__)"]
    assert docker.containers.run(tag("built"), command, remove=True) == b"2.1.0\n"
    assert "not an empty folder" in tm.refusal("image", "-atorch=2.1.0", "--context=out")


def test_a_plan_pulls_nothing(tm, docker, index):
    name = f"127.0.0.1:{index.server.server_port}/absent:1"
    (cell,) = tm.cells(f"-aimage={name}")
    assert (cell["status"], index.asked) == ("skipped", [])


def environment(tm, name, version, code=""):
    folder = tm.folder.parent / name
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    site = next(folder.glob("lib/*/site-packages"))
    (site / "torch").mkdir()
    (site / "torch/version.py").write_text(f"__version__ = {version!r}\ncuda = '12.6'")
    (site / "torch/__init__.py").write_text(f"from .version import __version__\n{code}")
    (site / "sitecustomize.py").write_text("")
    return folder


def test_an_existing_environment_is_tested_as_it_is(tm):
    folder = environment(tm, "my env", "2.6.0a0+ecf3bae.nv25.1")
    script = tm.write("my.py", "import sys, torch\nprint(sys.modules['sitecustomize'].__file__)")
    directly = subprocess.check_output([folder / "bin/python", "-B", script], text=True)
    before = sorted(folder.rglob("*"))
    arguments = ("my.py", f"-apython={folder}/bin/python")
    result = tm.result(*arguments)
    assert (result["stack"]["torch"], result["runtime"]) == ("2.6.0a0", "process")
    assert log_of(result) == directly
    assert tm.repeated(result)["stack"] == result["stack"]
    assert sorted(folder.rglob("*")) == before
    assert tm.result(*arguments, "--requires=six", code=1)["status"] == "skipped"
    assert tm.result(*arguments, "-atorch=>=2.5.1,<2.7")["status"] == "pass"
    assert "has torch 2.6.0a0" in tm.result(*arguments, "-atorch=2.5.1", code=1)["reason"]
    next(folder.glob("lib/*/*/torch/__init__.py")).write_text(BUG)
    assert tm.result(*arguments, code=1)["status"] == "fail"
    tm.write("torch.py", "")
    assert tm.result(*arguments, code=3)["kind"] == "mismatch"
    assert "does not exist" in tm.refusal("run", "my.py", "-apython=./absent/python")
    assert "does not run" in tm.refusal("run", "my.py", "-apython=/bin/true")


def test_an_existing_environment_runs_offline_from_an_empty_cache(tm):
    folder, cache = environment(tm, "env", "2.6.0"), tm.folder.parent / "empty cache"
    tm.env["TORCHMATRIX_CACHE"] = str(cache)
    tm.write("my.py", "import torch")
    arguments = ("my.py", f"-apython={folder}", "-atorch=2.6", "--offline")
    assert tm.result(*arguments)["status"] == "pass"
    assert tm.result(*arguments, "--requires=six", code=1)["status"] == "skipped"
    assert tm.json("cache")["size"] < 1 << 20


def test_two_environments_as_the_ends_of_a_bisect(tm):
    good, bad = environment(tm, "old", "2.1.0"), environment(tm, "new", "2.2.0", BUG)
    answer = tm.json("bisect", *IMPORT, f"--good=python={good}", f"--bad=python={bad}")
    assert culprits(answer) == [("python", str(good), str(bad))]
    assert answer["culprits"][0]["changed"] == [{"axis": "torch", "good": "2.1.0", "bad": "2.2.0"}]


def test_a_shell_is_in_the_cell_and_leaves_the_folder_alone(tm, runtime):
    tm.write("data", "mine\n")
    typed = "cat data; echo theirs > data; getconf GNU_LIBC_VERSION; exit 7"
    finished = tm("shell", *BARE, "-aglibc=2.17", runtime, feed=typed, code=7)
    assert finished.stdout == "mine\nglibc 2.17\n"
    assert (tm.folder / "data").read_text() == "mine\n"
    assert "one cell" in tm.refusal("shell", *BARE, "-aglibc=2.17,2.28", runtime)


def test_a_shell_gets_the_terminal(tm, runtime):
    ours, theirs = pty.openpty()
    command = [
        sys.executable,
        "-m",
        "torchmatrix",
        "shell",
        *BARE,
        runtime,
        "--run=test -t 0 -a -t 1",
    ]
    try:
        env = {**os.environ, **tm.env}
        assert not subprocess.call(command, stdin=theirs, stdout=theirs, cwd=tm.folder, env=env)
    finally:
        os.close(ours)
        os.close(theirs)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [("-t Upper", "not an image's name"), ("-t a:1 -aglibc=2.17,2.28", "only one of 2 cells")],
)
def test_wrong_usage(tm, arguments, words):
    assert words in tm.refusal("image", *BARE, *arguments.split())
