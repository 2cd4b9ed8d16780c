"""Compile Python modules to bytecode.

With a folder as its argument, it compiles in place the modules there that need it. With none, it
reads an order of `layers/bytecode.py` from standard input, and compiles a cell's modules for their
wheels.
"""

import importlib.util
import json
import os
import py_compile
import struct
import sys
import warnings
from typing import Dict, Iterator, List

# How the paths of such folders end. They still import, only more slowly.
RARELY_IMPORTED = (
    *("/test", "/tests", "/benchmarks", "/idlelib", "/__pycache__"),
    *("/torch/testing/_internal", "/numpy/distutils", "/numpy/f2py"),
    *("/sympy/physics", "/sympy/stats", "/_antlr"),
    # A program uses one or two of the hundreds of models in each.
    *("/transformers/models", "/diffusers/pipelines"),
)


def modules(folder: str) -> Iterator[str]:
    for parent, folders, files in os.walk(folder):
        folders[:] = [f for f in folders if not os.path.join(parent, f).endswith(RARELY_IMPORTED)]
        paths = (os.path.join(parent, name) for name in files if name.endswith(".py"))
        yield from (os.path.relpath(path, folder) for path in paths)


def cached(folder: str, module: str) -> str:
    return importlib.util.cache_from_source(os.path.join(folder, module))


def compiled(folder: str, module: str, target: str) -> bool:
    try:
        py_compile.compile(os.path.join(folder, module), target, module, doraise=True)
    except py_compile.PyCompileError:
        # Packages ship modules for other Pythons; importing one fails in its turn.
        return False
    return True


def is_current(folder: str, module: str) -> bool:
    """Return whether a module has bytecode that an import would use, as most of conda's have."""
    try:
        source = os.stat(os.path.join(folder, module))
        with open(cached(folder, module), "rb") as stream:
            header = stream.read(16)
    except OSError:
        return False
    stamp = struct.pack("<3L", 0, int(source.st_mtime) & 0xFFFFFFFF, source.st_size & 0xFFFFFFFF)
    return header == importlib.util.MAGIC_NUMBER + stamp


def for_wheels(site: str, wheels: Dict[str, str], wanted: List[str]) -> None:
    having: Dict[str, List[str]] = {}
    for wheel in filter(os.path.isdir, wheels):
        for name in os.listdir(wheel):
            having.setdefault(name, []).append(wheel)
    for module in wanted:
        # Where two wheels have one file, the cell has that of the first.
        owners = having.get(module.partition("/")[0], []) if module.endswith(".py") else []
        owner = next((w for w in owners if os.path.isfile(os.path.join(w, module))), None)
        if owner and not os.path.exists(cached(site, module)):
            target = cached(wheels[owner], module)
            partial = "%s.new-%d" % (target, os.getpid())
            if compiled(owner, module, partial):
                os.replace(partial, "%s.%d" % (target, os.path.getsize(partial)))


def main(folder: str = "") -> None:
    warnings.simplefilter("ignore")
    if folder:
        for module in modules(folder):
            if not is_current(folder, module):
                compiled(folder, module, cached(folder, module))
    else:
        order = json.load(sys.stdin)
        wanted = [*order["wanted"], *(modules(order["site"]) if order["all"] else ())]
        wanted = sorted(set(map(os.path.normpath, wanted)))
        for_wheels(order["site"], order["wheels"], wanted[order["share"] :: order["shares"]])


if __name__ == "__main__":
    main(*sys.argv[1:])
