"""Refuse a command that would exit with 0 although the user's code had not run."""

import contextlib
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

from torchmatrix.definition import scripts
from torchmatrix.definition.operators import SEPARATORS
from torchmatrix.util.errors import UsageError
from torchmatrix.util.units import MIB

_PYTHON = re.compile(r"python[\d.]*")
_SHELLS = ("sh", "bash")
# These start the command that follows their own arguments.
_WRAPPERS = ("env", "exec", "nice", "nohup", "stdbuf", "taskset", "time", "timeout")
_LAUNCHERS = ("torchrun", "torch.distributed.run", "torch.distributed.launch")
_COMPILED = (".pyc", ".pyz", ".zip")
# A larger file is not parsed, which could take minutes.
_LARGEST = 4 * MIB


def check_runnable(argv: Sequence[str], folder: Path) -> None:
    """Check each file that the command gives to Python, as far as its words show."""
    _check_shell_words(argv)
    for name in _python_files(argv):
        path = folder / name
        # This is false for a name that is too long, where Path.is_file raises.
        if os.path.isfile(path) and path.suffix not in _COMPILED:  # noqa: PTH113
            # An expression can be too deep to walk, and still be one that Python runs.
            with contextlib.suppress(RecursionError):
                _check_file(name, path, folder)


def is_test_file(path: Path) -> bool:
    """Return whether a file defines tests and leaves them for a runner to call."""
    with contextlib.suppress(OSError, RecursionError):
        if path.suffix == ".py" and path.stat().st_size < _LARGEST:
            module = scripts.parse(path.read_bytes())
            return module is not None and scripts.has_idle_tests(module, path.stem)
    return False


def _check_shell_words(argv: Sequence[str]) -> None:
    """Refuse `sh -c python a.py`, which starts Python with no script and so exits with 0."""
    is_shell = len(argv) > 3 and argv[0] in _SHELLS and argv[1] == "-c"
    if is_shell and re.fullmatch(r"[\w./-]+", argv[2]):
        raise UsageError(
            f"{argv[0]} -c runs only {argv[2]!r}, without the words after it",
            f"make them one word: {argv[0]} -c {shlex.quote(' '.join(argv[2:]))}",
        )


def _python_files(argv: Sequence[str]) -> Iterator[str]:
    names = [PurePosixPath(word).name for word in argv]
    if not names:
        return
    if names[0] in _WRAPPERS or "=" in argv[0]:
        known = (*_SHELLS, *_LAUNCHERS)
        starts = (n for n, name in enumerate(names) if name in known or _PYTHON.fullmatch(name))
        yield from _python_files(argv[next((n for n in starts if n), len(argv)) :])
    elif names[0] in _SHELLS and len(argv) > 2 and re.fullmatch(r"-[a-z]*c", argv[1]):
        for command in _shell_commands(argv[2]):
            yield from _python_files(command)
    elif names[0] in _LAUNCHERS:
        yield from _launched(argv[1:])
    elif _PYTHON.fullmatch(names[0]):
        yield from _interpreted(argv[1:])
    elif "/" in argv[0] and argv[0].endswith(".py"):
        yield argv[0]


def _shell_commands(line: str) -> Iterator[list[str]]:
    """Split a line into its commands, up to one that changes the folder."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    command: list[str] = []
    try:
        words = [*lexer, ";"]
    except ValueError:
        return
    for word in words:
        if word in ("cd", "pushd", "<<"):
            return
        if word in SEPARATORS:
            yield command
        command = [] if word in SEPARATORS else [*command, word]


def _launched(arguments: Sequence[str]) -> list[str]:
    if {"--no-python", "--no_python", "-m", "--module"}.intersection(arguments):
        return []
    return [word for word in arguments if word.endswith((".py", ".ipynb"))][:1]


def _interpreted(arguments: Sequence[str]) -> Iterator[str]:
    """Find the script or module among Python's arguments."""
    words = iter(arguments)
    for word in words:
        if not word.startswith("-"):
            yield word
            return
        option = re.fullmatch(r"-([^-cmWX]*)(?:([cmWX])(.*))?", word, re.DOTALL)
        if not option or word == "-":
            return
        if "i" in option[1]:
            raise UsageError("with -i, Python exits with 0 even after an error", "leave it out")
        value = option[3] or (next(words, "") if option[2] else "")
        if option[2] == "m":
            module = [value.replace(".", "/") + ".py"]
            yield from _launched(list(words)) if value in _LAUNCHERS else module
        if option[2] in ("c", "m"):
            return


def _check_file(name: str, path: Path, folder: Path) -> None:
    try:
        with path.open("rb") as stream:
            source = stream.read(_LARGEST)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    module = scripts.parse(source) if len(source) < _LARGEST else None
    is_data = module is not None and scripts.is_data(module)
    if path.suffix.lower() == ".ipynb":
        raise UsageError(
            f"{name} is a notebook, and Python would read it as data and run none of its cells",
            _advice(["ipython", name], folder, "ipython", "nbformat"),
        )
    if not module and (shell := re.match(rb"#!.*\b((ba)?sh)\b", source)):
        raise UsageError(f"{name} is a shell script", _advice([shell[1].decode(), name], folder))
    # The cell's Python may read syntax that this one cannot, so a .py file gets its chance.
    is_source = path.suffix.lower() in ("", ".py", ".pyw") or re.match(rb"#!.*python", source)
    if is_data or not (is_source or (module and scripts.acts(module))):
        raise UsageError(
            f"{name} is not a Python program", "give a script, or any other command with --run"
        )
    if module and scripts.has_idle_tests(module, path.stem):
        raise UsageError(
            f"{name} defines tests, and Python alone would run none of them",
            _advice(["python", "-m", "pytest", name], folder, "pytest"),
        )
    if module and scripts.has_idle_main(module):
        raise UsageError(
            f"{name} defines main() and never calls it", "end it with the line: main()"
        )


def _advice(command: list[str], folder: Path, *packages: str) -> str:
    """Return a tip with the flags that do run a file. A definition has keys of the same names."""
    flags = ["--run", shlex.join(command), *(w for p in packages for w in ("--requires", p))]
    where = "" if folder == Path.cwd() else f"in {folder}, "
    return f"{where}use: {shlex.join(flags)}"
