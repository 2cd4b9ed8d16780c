"""Compile the modules under one folder into the same places under another."""

import importlib.util
import os
import py_compile
import sys
import warnings

# How the paths of such folders end. They still import, only more slowly.
RARELY_IMPORTED = (
    *("/test", "/tests", "/benchmarks", "/idlelib", "/__pycache__"),
    *("/torch/testing/_internal", "/numpy/distutils", "/numpy/f2py"),
    *("/sympy/physics", "/sympy/stats", "/_antlr"),
    # A program uses one or two of the hundreds of models in each.
    *("/transformers/models", "/diffusers/pipelines"),
)


def main(source: str, target: str) -> None:
    warnings.simplefilter("ignore")
    for parent, folders, files in os.walk(source):
        folders[:] = [f for f in folders if not os.path.join(parent, f).endswith(RARELY_IMPORTED)]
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
