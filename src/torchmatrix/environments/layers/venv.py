"""The virtual environment of links that joins a cell's Python and packages."""

import os
from pathlib import Path

from torchmatrix.environments.layers.builder import CellLayers
from torchmatrix.environments.layers.packages import SITE


def make_venv(venv: Path, layers: CellLayers, interpreter: str, packages: str) -> None:
    """A real one, since PYTHONPATH would skip .pth files. Paths in text are as seen from inside."""
    library = venv / "lib" / f"python{layers.python_minor}"
    library.mkdir(parents=True)
    (library / SITE).symlink_to(f"{packages}/{SITE}")
    (venv / "bin").mkdir()
    for name in ("python", "python3", f"python{layers.python_minor}"):
        (venv / "bin" / name).symlink_to(interpreter)
    (venv / "pyvenv.cfg").write_text(
        f"home = {Path(interpreter).parent}\ninclude-system-site-packages = false\n",
        encoding="utf-8",
    )
    for pattern in ("*", "bin/*", "lib/*"):
        for entry in layers.packages.glob(pattern):
            name = str(entry.relative_to(layers.packages))
            if entry.name != SITE and not os.path.lexists(venv / name):
                (venv / name).symlink_to(f"{packages}/{name}")


def python_variables(python: str, venv: str) -> dict[str, str]:
    """What a Python layer needs to be told, since it is not where it was installed for."""
    return {
        "VIRTUAL_ENV": venv,
        "SSL_CERT_FILE": f"{python}/ssl/cacert.pem",
        "PYTHONTZPATH": f"{python}/share/zoneinfo",
    }
