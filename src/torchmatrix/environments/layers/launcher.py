"""Make a copy of an interpreter that loads a base layer's glibc, to run without a container."""

import re
import shutil
from pathlib import Path

from torchmatrix.environments.layers.base import LIBRARIES, LOADER
from torchmatrix.environments.layers.builder import CellLayers
from torchmatrix.environments.layers.cache import Layer
from torchmatrix.environments.layers.elf import find_patchelf
from torchmatrix.util import commands, resources
from torchmatrix.util.digest import digest

# A library with a RUNPATH of its own ignores the executable's search path and would find the
# host's copies of these. Loaded up front, they are never searched for again.
_PRELOADED = ("libm.so", "libmvec.", "libpthread.", "libdl.", "librt.", "libutil.", "libresolv.")


def launcher_layer(layers: CellLayers) -> Layer:
    """Describe a layer of links to the Python layer, whose `bin` is patched for the glibc."""
    libraries = layers.base / LIBRARIES
    facts = resources.data("layers")

    def patch(program: Path, copy: Path, needed: list[str]) -> None:
        shutil.copy(program, copy)
        steps = [
            ["--set-interpreter", str(libraries / LOADER)],
            ["--force-rpath", "--set-rpath", f"{libraries}:{layers.python}/lib"],
            [word for name in needed for word in ("--add-needed", name)],
        ]
        for step in filter(None, steps):
            commands.check([find_patchelf(), *step, copy], f"patch {copy.name}")

    def build(root: Path, _: Path) -> None:
        (root / "bin").mkdir()
        for entry in layers.python.iterdir():
            if entry.name != "bin":
                (root / entry.name).symlink_to(entry)
        own = [path.name for path in libraries.iterdir() if path.name.startswith(_PRELOADED)]
        needed = [*sorted(own), *facts["python"]["system_libraries"]]
        patch(layers.python / "bin/python", root / "bin/python", needed)
        for name in facts["glibc"]["programs"]:
            program = layers.base / "usr/bin" / name
            if name == "ldd" and program.exists():
                setting = f'RTLDLIST="{libraries / LOADER}"'
                script = re.sub(r"(?m)^RTLDLIST=.*", lambda _: setting, program.read_text())  # noqa: B023
                (root / "bin/ldd").write_text(script)
                (root / "bin/ldd").chmod(0o755)
            elif name != "ldconfig" and program.exists():
                patch(program, root / "bin" / name, [])

    needs = (layers.base.parent.name, layers.python.parent.name)
    name = f"launcher-{digest(layers.base, layers.python)[:16]}"
    return Layer(name, f"Python {layers.python_minor} on another glibc", build, needs=needs)
