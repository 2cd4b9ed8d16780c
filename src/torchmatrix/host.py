"""The machine that trials run on."""

import os
import platform
import re
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchmatrix import commands
from torchmatrix.errors import UsageError

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@dataclass(frozen=True)
class Gpu:
    """One GPU that this process may use."""

    uuid: str
    name: str


@dataclass(frozen=True)
class Host:
    """`memory` is what is available now, within this process's cgroup."""

    name: str
    cpu: str
    cores: int
    memory: int
    kernel: str
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None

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
    gpus, driver = _gpus()
    return Host(
        name=platform.node(),
        cpu=model[1].strip() if model else platform.machine(),
        cores=len(os.sched_getaffinity(0)),
        memory=min([psutil.virtual_memory().available, *map(int, filter(str.isdigit, limits))]),
        kernel=platform.release(),
        gpus=gpus,
        driver=driver,
    )


def _gpus() -> tuple[tuple[Gpu, ...], str | None]:
    if not shutil.which("nvidia-smi"):
        return (), None
    query = ["--query-gpu=index,uuid,driver_version,name", "--format=csv,noheader"]
    lines = commands.run(["nvidia-smi", *query]).out.splitlines()
    rows = [row for line in lines if len(row := line.split(", ", 3)) == 4]
    driver = rows[0][2] if rows else None
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        wanted = [name.strip() for name in visible.split(",")]
        prefixes = tuple(name for name in wanted if name.startswith("GPU-"))
        rows = [row for row in rows if row[0] in wanted or row[1].startswith(prefixes)]
    return tuple(Gpu(row[1], row[3]) for row in rows), driver
