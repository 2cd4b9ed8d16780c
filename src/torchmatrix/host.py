"""The machine that trials run on."""

import os
import platform
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchmatrix.errors import UsageError
from torchmatrix.gpus import Gpu, discover, driver_problem

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Host:
    """`memory` is what is available now, within this process's cgroup.

    `gpus` are all of one model, so that a result does not depend on which of them was free.
    """

    name: str
    cpu: str
    cores: int
    memory: int
    kernel: str
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    unused_gpus: tuple[Gpu, ...] = ()
    gpu_problem: str | None = None

    @property
    def threads(self) -> int:
        """For each trial. It does not follow --jobs, since it can change a result."""
        return min(self.cores, 4)

    @property
    def default_jobs(self) -> int:
        """Two at once even on a small machine: much of a trial is one thread importing torch."""
        return max(min(self.cores, 2), self.cores // self.threads)

    def identity(self) -> list[object]:
        """What has to be the same for a trial to be reused."""
        return [
            self.cpu,
            self.threads,
            self.kernel,
            sorted({g.name for g in self.gpus}),
            self.driver,
        ]

    def to_json(self) -> dict[str, Any]:
        """As results record it."""
        facts = {"name": self.name, "cpu": self.cpu, "cores": self.cores, "kernel": self.kernel}
        facts |= {"gpu_problem": self.gpu_problem} if self.gpu_problem else {}
        return {**facts, "gpus": [gpu.name for gpu in self.gpus], "driver": self.driver}


def check_platform() -> None:
    """Cells are made of x86-64 Linux binaries, some of which run on the host."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        found = f"{platform.system()} on {platform.machine()}"
        raise UsageError(f"torchmatrix runs on x86-64 Linux, and this is {found}")


def detect_host() -> Host:
    """Read the CPU, memory, kernel and GPUs."""
    import psutil

    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    limits = [Path(path).read_text().strip() for path in _CGROUP_LIMITS if os.access(path, os.R_OK)]
    gpus, driver = discover()
    return Host(
        name=platform.node(),
        cpu=model[1].strip() if model else platform.machine(),
        cores=len(os.sched_getaffinity(0)),
        memory=min([psutil.virtual_memory().available, *map(int, filter(str.isdigit, limits))]),
        kernel=platform.release(),
        gpus=tuple(gpu for gpu in gpus if gpu.name == gpus[0].name),
        unused_gpus=tuple(gpu for gpu in gpus if gpu.name != gpus[0].name),
        driver=driver,
        gpu_problem=None if driver else driver_problem(),
    )
