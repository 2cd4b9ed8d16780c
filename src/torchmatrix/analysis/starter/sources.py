"""Finding a project's Python files, its tests, and what they import."""

import ast
import fnmatch
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from torchmatrix.definition import scripts

_NOT_SOURCE = ("build", "dist", "node_modules", "site-packages", "third_party", "venv")
_NOT_TESTS = {"benchmarks", "doc", "docs", "examples", "scripts", "tools"}
_TEST_FOLDER = re.compile(r"(unit_?)?test(s|ing)?([_-].*)?")


def python_files(folder: Path) -> Iterator[Path]:
    """Yield each Python file of the project's own, relative to its folder."""
    for parent, folders, files in os.walk(folder):
        folders[:] = sorted(name for name in folders if _is_own(Path(parent, name)))
        yield from (Path(parent, n).relative_to(folder) for n in sorted(files) if n[-3:] == ".py")


def _is_own(folder: Path) -> bool:
    is_environment = any(os.path.lexists(folder / mark) for mark in ("pyvenv.cfg", "conda-meta"))
    return not (is_environment or folder.name.startswith(".") or folder.name in _NOT_SOURCE)


def places_of_tests(files: Iterable[Path], patterns: Sequence[str]) -> list[Path]:
    """Return the folders of tests, or else the test files that lie among other code."""
    tests = [
        file
        for file in files
        if file.parts[0] not in _NOT_TESTS and any(fnmatch.fnmatch(file.name, p) for p in patterns)
    ]
    folders = (
        next((folder for folder in file.parents[::-1] if _TEST_FOLDER.fullmatch(folder.name)), None)
        for file in tests
    )
    return list(dict.fromkeys(filter(None, folders))) or list(
        dict.fromkeys(Path(file.parts[0]) if file.parent.name else Path() for file in tests)
    )


def text_of(path: Path) -> str:
    """Return a file's text, which is empty if it cannot be read."""
    try:
        return path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
    except OSError:
        return ""


def needed_modules(source: str) -> Iterator[str]:
    """Yield the modules that a file cannot be imported without."""
    module = scripts.parse(source.encode())
    for node in module.body if module else ():
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def mentions_torch(source: str) -> bool:
    """Return whether a file imports torch anywhere, even if it can do without."""
    return bool(re.search(r"""(?m)^\s*(import|from) +torch|importorskip\(["']torch""", source))
