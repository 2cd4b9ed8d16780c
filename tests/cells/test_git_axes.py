"""Packages from git: imported from source, or compiled inside the cell."""

import os
import secrets
import signal

import pytest
from driver import BARE, ROOT, culprits, log_of, processes_with, statuses, wait_until
from repositories import Repository, little_apex

SETUP = """
    import os, setuptools
    wanted = [setuptools.Extension("ext._C", ["c.c"])] if os.environ.get("EXT_BUILD") else []
    setuptools.setup(name="ext", version="1", packages=["ext"], ext_modules=wanted)
"""
C = """
    #include <Python.h>
    int absent(void);
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_C"};
    PyMODINIT_FUNC PyInit__C(void) { %s; return PyModule_Create(&definition); }
"""
EXT = (*BARE, "--git=ext=../ext")
IMPORT = ("--run", "python -c 'import ext'")


@pytest.fixture
def ext(tm):
    return Repository(tm.folder.parent / "ext")


def test_a_fetch_that_was_killed_does_not_stop_the_next(tm, ext, own_cache):
    ext.commit("One", {"ext/__init__.py": ""})
    tm.cells(*EXT, "-agit.ext=master")
    (mirror,) = own_cache.glob("metadata/git/*")
    (mirror / "refs/heads/master.lock").touch()
    second = ext.commit("Two")
    assert tm.cells(*EXT, "-agit.ext=master")[0]["stack"]["git.ext"] == second


def test_a_tag_a_branch_and_a_commit_from_source(tm, ext, runtime):
    first = ext.commit("One", {"src/ext/__init__.py": "N = 1"}, tag="v1")
    second = ext.commit("Two", {"src/ext/__init__.py": "N = 2"})
    tm.write("my.py", "import ext\nprint('METRIC n=%d' % ext.N)")
    tm.write("matrix.toml", '[git.ext]\nurl = "../ext"\n[workloads.my]\nrun = "python my.py"')
    arguments = (*BARE, runtime, f"-agit.ext=v1,master,{first[:7]},none")
    results = tm.results(*arguments, code=1)
    assert [r["stack"]["git.ext"] for r in results] == [first, second, first, "none"]
    assert [r["metrics"].get("n") for r in results] == [1, 2, 1, None]
    assert f"v1 ({first[:7]})" in tm("report").stdout
    ext.commit("Three", {"src/ext/__init__.py": "N = 3"})
    assert tm.repeated(results[1])["metrics"] == {"n": 2}
    moved = tm.results(*arguments, code=1)[:2]
    assert [(r["reused"], r["metrics"]["n"]) for r in moved] == [(True, 1), (False, 3)]


def test_excluding_a_tag_leaves_the_tags_that_start_like_it(tm, ext):
    commits = [ext.commit(tag, {"ext.py": ""}, tag=tag) for tag in ("v1.1", "v1.10", "v1.11")]
    tm.write(
        "matrix.toml",
        f"""
        axes = {{ torch = "none", git.ext = ["v1.1", "v1.10", "v1.11"] }}
        git.ext.url = "../ext"
        exclude = [{{ git.ext = ["v1.1", "{commits[2][:7]}"] }}]
        """,
    )
    assert [cell["asked"]["git.ext"] for cell in tm.cells("-c", "matrix.toml")] == ["v1.10"]


def test_a_shallow_clone_and_named_modules_in_a_source_tree(tm, ext):
    for number in range(3):
        ext.commit(f"Number {number}", {"ext/__init__.py": f"N = {number}"})
    ext.git("clone", "-q", "--depth=1", ext.folder.as_uri(), "../shallow")
    arguments = (*BARE, *IMPORT, "--git=ext=../shallow", "-agit.ext=master")
    assert tm.result(*arguments)["status"] == "pass"
    assert "ext._C" in tm.result(*arguments, "--git=ext.modules=ext._C", code=1)["root"]


def test_a_working_copy_that_hides_the_commit_is_an_error(tm, ext):
    ext.commit("One", {"ext/__init__.py": ""})
    tm.write("ext/__init__.py", "")
    assert tm.result(*EXT, *IMPORT, "-agit.ext=latest", code=3)["kind"] == "mismatch"


def test_a_build_that_is_not_whole_is_never_a_pass(tm, ext, runtime):
    files = {"setup.py": SETUP, "ext/__init__.py": "", "c.c": C % ""}
    refs = [
        ext.commit("Works", files),
        ext.commit("Does not compile", {"c.c": C % "return return"}),
        ext.commit("Does not load", {"c.c": C % "absent()"}),
        ext.commit("Falls back", files | {"setup.py": SETUP.replace("EXT_BUILD", "RENAMED")}),
    ]
    arguments = (*EXT, *IMPORT, runtime, "--git=ext.env=EXT_BUILD=1", "-agit.ext=" + ",".join(refs))
    results = tm.results(*arguments, "-aglibc=2.17", code=1)
    kinds = [None, "extension-build", "undefined-symbol", "extension-build"]
    assert [result["kind"] for result in results] == kinds
    assert results[1]["root"].startswith("c.c:5:")
    assert "return return" in log_of(results[1])
    assert "Python-only" in results[3]["root"]
    assert "compiling" not in tm("run", *arguments, "-aglibc=2.17", code=1).stderr
    other = tm("run", *arguments[:-1], f"-agit.ext={refs[0]}", "-aglibc=2.41")
    assert "compiling" not in other.stderr


def test_a_build_shows_its_progress_and_an_interrupt_leaves_nothing(tm, ext, runtime):
    mark = f"600.{secrets.randbelow(10**9)}"
    setup = f"""
        import subprocess
        print("building 'ext._C' extension")
        print("[1/3] gcc -c a.c")
        subprocess.call(["sleep", "{mark}"])
    """
    commit = ext.commit("One", {"setup.py": setup})
    # An interrupted build is not remembered as a failed one, so the second run compiles again.
    for _ in range(2):
        with tm.start("run", *EXT, *IMPORT, runtime, "-agit.ext=master") as process:
            try:
                assert f"compiling ext {commit}: ext._C, 1 of 3 files\n" in process.stderr
                wait_until(lambda: processes_with(mark))
            finally:
                os.killpg(process.pid, signal.SIGINT)
            _, said = process.communicate()
        assert (process.returncode, processes_with(mark)) == (130, [])
        assert "Traceback" not in said


def test_a_gcc_that_cannot_be_had_is_named(tm, ext):
    ext.commit("One", {"setup.py": "pass"})
    arguments = (*EXT, *IMPORT, "-agit.ext=master")
    assert "a version of GCC" in tm.refusal("run", *arguments, "--git=ext.gcc=new")
    result = tm.result(*arguments, "--git=ext.gcc=99", code=1)
    assert (result["status"], result["reason"]) == ("skipped", "conda-forge has no GCC 99")


def test_a_build_is_made_again_when_what_it_needs_changes(tm, index, ext):
    for version in ("1.0", "2.0"):
        index.add("inner", version, code=f"# {index.url}")
        index.add("unrelated", version)
    for name in ("setuptools", "wheel"):
        index.add(name, "1.0")
    index.add_backend("maker", "1.0", code="import inner", requires=["inner"])
    system = '[build-system]\nrequires = ["maker"]\nbuild-backend = "maker"'
    ext.commit("One", {"pyproject.toml": system, "recipe.py": "'ext', inner.__version__"})
    arguments = (*EXT, "-agit.ext=master", "--run", "python -c 'import ext; print(ext.BUILT)'")
    results = tm.results(*arguments, "-apkg.inner=1.0,2.0")
    assert [log_of(result) for result in results] == ["1.0\n", "2.0\n"]
    assert "compiling" not in tm("run", *arguments, "-apkg.unrelated=1.0").stderr


def test_another_backend_a_subdirectory_and_a_submodule(tm, ext):
    inner = Repository(tm.folder.parent / "inner")
    inner.commit("Inner", {"part.py": "N = 5"})
    ext.git(
        "-c", "protocol.file.allow=always", "submodule", "-q", "add", "../inner", "py/ext/inner"
    )
    project = """
        [build-system]
        requires = ["flit_core", "torch==0.1"]
        build-backend = "flit_core.buildapi"
        [project]
        name = "ext"
        version = "1"
        description = ""
        dependencies = ["six"]
    """
    code = "import six\nfrom .inner.part import N"
    ext.commit("Outer", {"py/pyproject.toml": project, "py/ext/__init__.py": code})
    assert statuses(tm.results(*EXT, *IMPORT, "--git=ext.subdirectory=py", "-agit.ext=HEAD")) == [
        "pass"
    ]


def test_a_bisect_follows_first_parents_from_a_tag_off_the_branch(tm, ext):
    bug = "raise RuntimeError('wrong sum')"
    ext.commit("Start", {"ext/__init__.py": "from . import a", "ext/a.py": ""})
    ext.git("checkout", "-q", "-b", "release")
    ext.commit("Release", tag="9.0")
    ext.git("checkout", "-q", "-b", "feature", "master")
    inside = ext.commit("Inside the feature", {"ext/a.py": bug})
    ext.git("checkout", "-q", "master")
    before = [ext.commit(f"Work {n}") for n in range(3)][-1]
    ext.git("merge", "-q", "--no-ff", "-m", "Merge the *feature*", "feature")
    merge = ext.git("rev-parse", "HEAD")[:12]
    last_bad = ext.commit("More", tag="1.0")
    fix = ext.commit("Fix it", {"ext/a.py": ""})
    ext.commit("Yet more")
    bisect = ("bisect", *EXT, *IMPORT, "--runtime=process", "--bad=git.ext=1.0")
    answer = tm.json(*bisect, "--good=git.ext=9.0")
    assert culprits(answer) == [("git.ext", before, merge)]
    assert inside not in str(answer)
    assert "Merge the *feature*" in tm("report").stdout
    answer = tm.json(*bisect, "--good=git.ext=master")
    assert (culprits(answer), answer["culprits"][0]["direction"]) == (
        [("git.ext", fix, last_bad)],
        "fixed",
    )


def test_apex_is_compiled_against_real_torch_with_its_own_nvcc(tm):
    little_apex(tm.folder.parent / "apex")
    tm.write("my.py", "import apex, amp_C, apex_C\nassert amp_C.scale(2) == 4")
    result = tm.result("my.py", "--git=apex=../apex", "-atorch=2.6.0", "-aapex=23.05")
    assert (result["status"], result["loaded"]["cuda"]) == ("pass", "12.4")


def test_apex_without_its_compiled_modules_fails_unless_taken_from_source(tm):
    apex = Repository(tm.folder.parent / "apex")
    setup = "import setuptools\nsetuptools.setup(name='apex', packages=['apex'])"
    apex.commit("Python only", {"setup.py": setup, "apex/__init__.py": ""})
    arguments = (*BARE, "--git=apex=../apex", "-aapex=master", "--run", "python -c 'import apex'")
    assert "apex_C, amp_C" in tm.result(*arguments, code=1)["root"]
    assert tm.result(*arguments, "--git=apex.build=source")["status"] == "pass"


def test_the_apex_of_the_index_is_never_installed(tm, index):
    index.add("apex", "0.9")
    index.add("lib", "1.0", requires=["apex"])
    (cell,) = tm.cells(*BARE, "--requires=lib")
    assert [package["name"] for package in cell["lock"]["packages"]] == ["lib"]


def test_a_cuda_with_no_nvcc_is_skipped_and_not_failed(tm, index, ext):
    index.add_torch("1.13.1", cuda="11.7")
    index.add("wheel", "1.0")
    ext.commit("One", {"setup.py": "pass", "kernel.cu": ""})
    result = tm.result("--git=ext=../ext", *IMPORT, "-agit.ext=master", code=1)
    assert (result["status"], result["kind"]) == ("skipped", "no-nvcc")


def test_without_a_gpu_the_default_matrix_fetches_no_apex(tm):
    spy = tm.write("../bin/git", f'#!/bin/sh\necho "$@" >> "{tm.folder.parent}/calls"; exit 1')
    spy.chmod(0o755)
    tm.env["PATH"] = f"{spy.parent}:{os.environ['PATH']}"
    cells = tm.json("plan", "-c", ROOT / "matrix/default.toml")["cells"]
    assert [cell["status"] for cell in cells if "apex" in cell["asked"]] == ["skipped"] * 2
    assert not (tm.folder.parent / "calls").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--git=ext=../ext -agit.ext=v1.1", "did you mean 'v1.0'"),
        ("--git=ext=../ext -agit.ext=--upload-pack=x", "not a tag, branch or commit"),
        ("--git=ext=../absent -agit.ext=v1.0", "cannot read the repository"),
        ("-agit.other=v1.0", "--git other=URL"),
        ("--git=ext=../ext --git=ext.bild=source", "did you mean 'build'"),
        ("--git=ext=../ext --git=ext.subdirectory=../x", "inside the repository"),
        ("--git=ext.build=source", "has no url"),
    ],
)
def test_wrong_usage(tm, ext, arguments, words):
    ext.commit("One", {"ext.py": ""}, tag="v1.0")
    assert words in tm.refusal("run", *BARE, *IMPORT, *arguments.split())
