"""Measure how long a tree of processes has waited for a core on a busy host."""

import os
import resource
import time
from typing import TYPE_CHECKING, List

if TYPE_CHECKING:
    from .inspect_tree import read_proc
else:
    from inspect_tree import read_proc


def stat_fields(task: object) -> List[bytes]:
    """Return the fields after the program's name, which start with the state."""
    return read_proc(task, "stat").rpartition(b")")[2].split()


def runnable_threads(pid: int) -> int:
    try:
        threads = os.listdir("/proc/%d/task" % pid)
    except OSError:
        return 0
    return sum(stat_fields("%d/task/%s" % (pid, thread))[:1] == [b"R"] for thread in threads)


class CpuWait:
    """This compares the CPU time that a tree got with what it would have got on an idle host.

    Threads beyond `cores` would wait on an idle host too, and a thread that sleeps wants nothing.
    """

    def __init__(self, cores: int) -> None:
        self.cores = cores
        self.last_look = time.monotonic()
        self.busy_seconds = 0.0
        self.wanted_cpu_seconds = 0.0

    def look(self, tree: List[int]) -> None:
        """Sample the tree, and assume that it has been in this state since the last sample."""
        now = time.monotonic()
        runnable = min(sum(map(runnable_threads, tree)), self.cores)
        self.busy_seconds += (now - self.last_look) * bool(runnable)
        self.wanted_cpu_seconds += (now - self.last_look) * runnable
        self.last_look = now

    def seconds(self, tree: List[int]) -> float:
        """Return how much sooner the tree would have come this far on an idle host."""
        if not self.wanted_cpu_seconds:
            return 0.0
        # These four fields are the CPU time of a process and of the children that it has reaped.
        ticks = sum(int(field) for pid in tree for field in stat_fields(pid)[11:15])
        reaped = resource.getrusage(resource.RUSAGE_CHILDREN)
        used = ticks / os.sysconf("SC_CLK_TCK") + reaped.ru_utime + reaped.ru_stime
        return self.busy_seconds * max(0.0, 1 - used / self.wanted_cpu_seconds)
