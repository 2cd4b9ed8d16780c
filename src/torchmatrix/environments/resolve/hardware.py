"""Decide what a job needs of the hardware, and how many GPUs it gets."""

import sys
from collections.abc import Mapping
from dataclasses import dataclass

from torchmatrix import axes
from torchmatrix.definition.workload import Workload
from torchmatrix.model.results import NO_GPU
from torchmatrix.util.errors import Untestable, UsageError
from torchmatrix.util.units import count


@dataclass(frozen=True)
class Hardware:
    """The number of GPUs on a host, and the value of --device.

    With `mig`, the GPUs are MIG instances.
    """

    gpus: int
    device: str = "auto"
    mig: bool = False

    def check(self, asked: Mapping[str, str]) -> None:
        """Refuse a cell with an axis that needs a cluster."""
        for axis in filter(axes.is_slurm_place, asked):
            raise UsageError(f"the {axis} axis needs a cluster", "add --executor slurm")

    def needed(self, workload: Workload, stack: Mapping[str, str]) -> int:
        """Return the fewest GPUs with which a job is run at all."""
        return max(workload.gpus, int(stack.get("gpus", 0)), int(self.device == "gpu"))

    def shortage(self, workload: Workload, stack: Mapping[str, str]) -> Untestable | None:
        """Return why a job cannot have the hardware that it needs, or None if it can."""
        needed = self.needed(workload, stack)
        if misfit := self._misfit(workload, stack):
            return Untestable(NO_GPU if needed else "no-node", misfit)
        most, why = self._most(workload, stack)
        if needed > int(stack.get("gpus", needed)):
            why = f"the cell has {stack['gpus']}"
        elif needed and self.device == "cpu":
            why = "--device is cpu"
        elif needed <= most:
            return None
        return Untestable(NO_GPU, f"it needs {count(needed, 'GPU')}, and {why}")

    def granted(self, workload: Workload, stack: Mapping[str, str]) -> int:
        """Return how many GPUs a job with no shortage gets. A gpus axis sets the exact number."""
        needed = self.needed(workload, stack)
        if "gpus" in stack or self.device == "cpu" or stack.get("cuda") == "cpu":
            return needed
        return max(needed, min(workload.gpus_wanted, self._most(workload, stack)[0]))

    def _most(self, workload: Workload, stack: Mapping[str, str]) -> tuple[int, str]:
        """Return the most GPUs that a job could have, and a phrase that explains the limit."""
        if self.mig:
            return 1, "this host has MIG instances, of which a trial can use only one"
        return self.gpus, f"this host has {self.gpus}"

    def _misfit(self, workload: Workload, stack: Mapping[str, str]) -> str | None:
        """Return what a job lacks other than GPUs, or None if it lacks nothing."""
        several = workload.nodes > 1
        return f"it needs {workload.nodes} nodes, and so --executor slurm" if several else None


@dataclass(frozen=True)
class UnlimitedHardware(Hardware):
    """Hardware that meets every need, for cells that are made here to be run somewhere else."""

    gpus: int = sys.maxsize

    def check(self, asked: Mapping[str, str]) -> None:
        pass

    def _misfit(self, workload: Workload, stack: Mapping[str, str]) -> str | None:
        return None
