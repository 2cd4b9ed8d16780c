"""Find the host's InfiniBand and RoCE devices, which NCCL uses between GPUs."""

import os
from pathlib import Path

from torchmatrix.execution.runtimes.interface import Launch

FOLDER = Path("/dev/infiniband")


def usable_devices() -> list[Path]:
    """Return the devices that this user may open. Those that manage the fabric are root's."""
    found = sorted(FOLDER.glob("*"))
    return [path for path in found if path.is_char_device() and os.access(path, os.R_OK | os.W_OK)]


def devices_for(launch: Launch) -> list[Path]:
    """Return the devices of a cell. It gets none unless it has GPUs or spans nodes."""
    return usable_devices() if launch.gpus or launch.peer else []
