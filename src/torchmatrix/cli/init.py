"""`torchmatrix init` writes a first definition and noxfile for the user's own project."""

import json
import string
from pathlib import Path
from typing import Annotated

import typer

from torchmatrix.util import resources
from torchmatrix.util.errors import UsageError

_EXAMPLE = "check_stack.py"


def init(folder: Annotated[Path, typer.Argument(help="The project's folder.")] = Path()) -> None:
    """Write a starter matrix.toml and noxfile.py. No existing file is changed."""
    definition = folder / "matrix.toml"
    if definition.exists():
        raise UsageError(f"{definition} already exists", "edit it, or move it away first")
    folder.mkdir(parents=True, exist_ok=True)
    has_tests = any(folder.glob("test_*.py")) or any(folder.glob("test*/**/test_*.py"))
    requires = [*_own_requirements(folder), *["pytest"] * has_tests]
    command = "python -m pytest" if has_tests else f"python {_EXAMPLE}"
    files = {
        "matrix.toml": string.Template(_template("matrix.toml")).substitute(
            name="tests" if has_tests else "check",
            run=json.dumps(command),
            requires=json.dumps(requires),
        ),
        "noxfile.py": _template("noxfile.py"),
        **({} if has_tests else {_EXAMPLE: _template(_EXAMPLE)}),
    }
    for name, text in files.items():
        if not (folder / name).exists():
            (folder / name).write_text(text, encoding="utf-8")
            print(f"wrote {folder / name}")
        elif name == "noxfile.py":
            print(f"kept {folder / name}; to get the sessions, add:\n\n{text}")
    print(
        "next: edit matrix.toml, then `torchmatrix plan`, and `nox -s matrix` or `torchmatrix run`"
    )


def _template(name: str) -> str:
    return (resources.PACKAGE / "data/starter" / f"{name}.txt").read_text(encoding="utf-8")


def _own_requirements(folder: Path) -> list[str]:
    pyproject = folder / "pyproject.toml"
    declared = pyproject.is_file() and b"[project]" in pyproject.read_bytes()
    if declared or (folder / "setup.py").is_file():
        return ["."]
    return ["requirements.txt"] if (folder / "requirements.txt").is_file() else []
