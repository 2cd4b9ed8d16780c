"""Define what a cell looks like from inside, in Docker and in Apptainer alike."""

from collections.abc import Mapping
from pathlib import Path

from torchmatrix.environments.layers import paths
from torchmatrix.environments.layers.base import LIBRARIES
from torchmatrix.environments.layers.builder import CellLayers
from torchmatrix.environments.resolve.environment import Root
from torchmatrix.execution.runtimes.interface import ReadyCell

USER = "cell"
SUPERVISOR = ("-I", "-S", "-B", f"{paths.HARNESS}/supervise.py", paths.TRIAL)
CANNOT_RUN = {
    Root.HOST: "an environment of this host cannot run in a container; use --runtime process"
}


def ready_cell(
    layers: CellLayers, gpu_env: Mapping[str, str], root: Path | None = None
) -> ReadyCell:
    """Return a ready cell that has every layer at its usual path in a container."""
    environment = layers.environment
    tools = f"{paths.PYTHON if environment.installs else paths.HELPER}/bin"
    glibc_folder, path = f"/{LIBRARIES}", [tools, "/usr/bin"]
    if system := environment.system:
        glibc_folder = system.glibc_folder
        path = [*system.env["PATH"].split(":"), *([tools] if environment.installs else ())]
    interpreter = f"{tools}/python"
    return ReadyCell(layers, interpreter, glibc_folder, tuple(path), gpu_env=gpu_env, root=root)


def accounts(folder: Path, uid: int, gid: int) -> dict[str, Path]:
    """Write the files that give the cell's user a name and a home, and return them as binds."""
    (folder / "passwd").write_text(f"{USER}:x:{uid}:{gid}::{paths.TRIAL}/home:/bin/sh\n")
    (folder / "group").write_text(f"{USER}:x:{gid}:\n")
    return {"/etc/passwd": folder / "passwd", "/etc/group": folder / "group"}
