"""An executor decides where trials run: on this host, or as jobs of a Slurm cluster."""

import importlib.util
from collections.abc import Sequence

from torchmatrix.util.errors import UsageError, suggest

LOCAL, SLURM = EXECUTORS = ("local", "slurm")


def check_executor(name: str, slurm_flags: Sequence[str]) -> None:
    """Refuse an executor that is unknown or not installed, and --slurm with the local one."""
    if name not in EXECUTORS:
        raise UsageError(f"unknown executor {name!r}", suggest(name, EXECUTORS))
    if slurm_flags and name != SLURM:
        raise UsageError("--slurm has no effect on this host", "add --executor slurm")
    if name == SLURM and not importlib.util.find_spec("submitit"):
        raise UsageError("--executor slurm needs submitit", "install 'torchmatrix[slurm]'")
