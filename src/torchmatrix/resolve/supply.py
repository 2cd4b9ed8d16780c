"""How many GPUs a job needs, and how many it gets."""

from collections.abc import Mapping
from dataclasses import dataclass

from torchmatrix.spec.workload import Workload
from torchmatrix.units import count


@dataclass(frozen=True)
class Supply:
    """The GPUs of a host, and the value of --device."""

    gpus: int
    device: str = "auto"

    def needed(self, workload: Workload, stack: Mapping[str, str]) -> int:
        """With fewer, nothing is run."""
        return max(workload.gpus, int(stack.get("gpus", 0)), int(self.device == "gpu"))

    def shortage(self, workload: Workload, stack: Mapping[str, str]) -> str | None:
        """Why it cannot have those, if it cannot."""
        needed = self.needed(workload, stack)
        if needed > int(stack.get("gpus", needed)):
            why = f"the cell has {stack['gpus']}"
        elif needed and self.device == "cpu":
            why = "--device is cpu"
        elif needed > self.gpus:
            why = f"this host has {self.gpus}"
        else:
            return None
        return f"it needs {count(needed, 'GPU')}, and {why}"

    def granted(self, workload: Workload, stack: Mapping[str, str]) -> int:
        """For a job with no shortage. The gpus axis gives exactly its number."""
        needed = self.needed(workload, stack)
        if "gpus" in stack or self.device == "cpu" or stack.get("cuda") == "cpu":
            return needed
        return max(needed, min(workload.gpus_wanted, self.gpus))
