"""Make the virtual environment of links that joins a cell's Python and packages."""

import os
from pathlib import Path

from torchmatrix.environments.layers.builder import CellLayers
from torchmatrix.environments.layers.packages import SITE


def make_venv(venv: Path, layers: CellLayers, interpreter: str, packages: str) -> None:
    """Create a cell's virtual environment. PYTHONPATH would not do, since it skips .pth files.

    `interpreter` and `packages` are paths as they are seen from inside the cell.
    """
    library = venv / "lib" / f"python{layers.python_minor}"
    library.mkdir(parents=True)
    (library / SITE).symlink_to(f"{packages}/{SITE}")
    (venv / "bin").mkdir()
    for name in ("python", "python3", f"python{layers.python_minor}"):
        (venv / "bin" / name).symlink_to(interpreter)
    # The packages of a conda environment are in the Python layer.
    has_own = any(layers.python.glob(f"lib/python{layers.python_minor}/{SITE}/*-info"))
    (venv / "pyvenv.cfg").write_text(
        f"home = {Path(interpreter).parent}\n"
        f"include-system-site-packages = {str(has_own).lower()}\n",
        encoding="utf-8",
    )
    for pattern in ("*", "bin/*", "lib/*"):
        for entry in layers.packages.glob(pattern):
            name = str(entry.relative_to(layers.packages))
            if entry.name != SITE and not os.path.lexists(venv / name):
                (venv / name).symlink_to(f"{packages}/{name}")


def python_variables(python: str, venv: str) -> dict[str, str]:
    """Return the variables that a Python layer needs when it runs outside its install prefix."""
    return {
        "VIRTUAL_ENV": venv,
        "SSL_CERT_FILE": f"{python}/ssl/cacert.pem",
        "PYTHONTZPATH": f"{python}/share/zoneinfo",
    }
