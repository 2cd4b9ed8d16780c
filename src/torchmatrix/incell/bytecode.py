"""Compile the modules under one folder into the same places under another."""

import importlib.util
import os
import py_compile
import sys
import warnings

RARELY_IMPORTED = ("test", "tests", "idlelib", "__pycache__")


def main(source: str, target: str) -> None:
    warnings.simplefilter("ignore")
    for parent, folders, files in os.walk(source):
        folders[:] = [name for name in folders if name not in RARELY_IMPORTED]
        for name in files:
            if name.endswith(".py"):
                path = os.path.join(parent, name)
                relative = os.path.relpath(path, source)
                cached = importlib.util.cache_from_source(os.path.join(target, relative))
                try:
                    py_compile.compile(path, cached, relative, doraise=True)
                except py_compile.PyCompileError:
                    # Packages ship modules for other Pythons; importing one fails in its turn.
                    continue


if __name__ == "__main__":
    main(*sys.argv[1:])
