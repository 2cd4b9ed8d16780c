"""Bytecode is compiled as it is needed, shared between locks, and checked with its layer."""

from driver import BARE

FLAGS = (*BARE, "-apkg.lib=1.0", "--runtime=process")
# It says which of the package's modules had bytecode when it started.
SCRIPT = """
import importlib.util, os, sys
folder = os.path.dirname(importlib.util.find_spec("lib").origin) + "/__pycache__"
print("METRIC compiled=%d" % len(os.listdir(folder) if os.path.isdir(folder) else []))
import lib
"""


def test_bytecode_follows_what_is_imported(tm, index, own_cache):
    index.add("lib", "1.0", files={"lib/unused.py": ""})
    index.add("other", "1.0")
    tm.write("my.py", SCRIPT)

    def run(*flags):
        result = tm.result("my.py", *FLAGS, "--fresh", *flags)
        return result["metrics"]["compiled"], result["crowded"]

    assert [run(), run()] == [(0, True), (1, False)]
    assert run("--requires=other") == (1, False)
    assert run("--timeout=59") == (2, False)
    (kept,) = own_cache.glob("layers/wheel-lib-*/bytecode-*/lib/__pycache__/__init__.*")
    kept.write_bytes(kept.read_bytes()[:30])
    assert run() == (1, True)


def test_many_modules_are_all_compiled_though_several_processes_share_them(tm, index, own_cache):
    names = [f"m{number}" for number in range(120)]
    files = {f"lib/{name}.py": "" for name in names}
    index.add("lib", "1.0", code=f"from . import {', '.join(names)}", files=files)
    tm.write("my.py", SCRIPT)
    compiled = [tm.result("my.py", *FLAGS, "--fresh")["metrics"]["compiled"] for _ in range(2)]
    assert compiled == [0, 121]


def test_what_one_probe_imported_is_compiled_before_the_next(tm, index, own_cache):
    index.add_torch("2.0.0", files={"torch/part.py": "", "torch/unused.py": ""})
    index.add_torch("2.1.0", files={"torch/part.py": ""}, code="from . import part")
    tm.write("my.py", "import torch; assert torch.__version__ < '2.1'")
    tm("bisect", "my.py", "--good=torch=2.0.0", "--bad=torch=2.1.0", "--runtime=process")
    kept = "layers/wheel-torch-*/bytecode-*/torch/__pycache__/{}.*"
    assert [len(list(own_cache.glob(kept.format(name)))) for name in ("part", "unused")] == [2, 0]
