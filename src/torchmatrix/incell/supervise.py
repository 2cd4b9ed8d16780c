"""Run one command, watch its process tree, and leave none of it behind.

Usage: supervise.py TRIAL_FOLDER. It reads `order.json` there and writes `out/log` and
`out/outcome.json`. It stops when the host lets go of the lock on `alive`, so a cell ends even
after torchmatrix itself is killed.
"""

import ctypes
import fcntl
import json
import os
import resource
import select
import signal
import subprocess
import sys
import time
from typing import TYPE_CHECKING, Any, Dict, List, Optional

if TYPE_CHECKING:
    from .cut_log import Log
    from .inspect_tree import read_proc, stacks
else:
    sys.path.append(os.path.dirname(os.path.abspath(__file__)))
    from cut_log import Log
    from inspect_tree import read_proc, stacks

PR_SET_CHILD_SUBREAPER = 36
TICK = 0.05
RELAXED_TICK = 0.25


def descendants() -> List[int]:
    """Daemons too: as a subreaper, this process adopts every orphan below it."""
    children: Dict[int, List[int]] = {}
    for entry in filter(str.isdigit, os.listdir("/proc")):
        fields = read_proc(entry, "stat").rpartition(b")")[2].split()
        if fields:
            children.setdefault(int(fields[1]), []).append(int(entry))
    found = children.pop(os.getpid(), [])
    for pid in found:
        found += children.pop(pid, [])
    return found


def memory_of(pid: int) -> int:
    """Proportional set size, which counts pages that forks share only once.

    Mapped files are left out where the kernel tells them apart: under a cgroup limit they are
    dropped and read again, not a reason to kill.
    """
    text = read_proc(pid, "smaps_rollup") or read_proc(pid, "smaps")
    signs = {b"Pss": 1024, b"Pss_File": -1024}
    fields = (line.partition(b":") for line in text.splitlines())
    return sum(signs[name] * int(rest.split()[0]) for name, _, rest in fields if name in signs)


def program_of(pid: int) -> str:
    try:
        return os.readlink("/proc/%d/exe" % pid)
    except OSError:
        return ""


def end_all() -> None:
    while True:
        for pid in descendants():
            try:
                os.kill(pid, signal.SIGKILL)
            except OSError:
                continue
        try:
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        except ChildProcessError:
            return
        time.sleep(0.005)


def host_is_gone(alive: int) -> bool:
    try:
        fcntl.flock(alive, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError:
        return False
    return True


def exit_of(child: int) -> Optional[int]:
    """Reaps adopted orphans on the way, as init would. Negative for a signal."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == child:
            return -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        if not pid:
            return None


def watch(child: int, output: int, log: Log, alive: int, order: Dict[str, Any]) -> Dict[str, Any]:
    """Until the command exits or has to be stopped."""
    wake, alarm = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(alarm)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    started = next_look = time.monotonic()
    limit = order["watched_memory"]
    sources = [output, wake]
    programs = {program_of(child)}
    peak, stopped, code = 0, None, exit_of(child)
    while code is None and not stopped:
        for source in select.select(sources, [], [], TICK)[0]:
            data = os.read(source, 1 << 16)
            if not data:
                sources.remove(source)
            elif source == output:
                log.write(data)
        code = exit_of(child)
        now = time.monotonic()
        if code is None and now >= next_look:
            tree = descendants()
            programs.update(map(program_of, tree))
            peak = max(peak, sum(map(memory_of, tree)))
            next_look = time.monotonic() + (TICK if limit else RELAXED_TICK)
            if host_is_gone(alive):
                stopped = "host"
            elif limit and peak > limit:
                stopped = "memory"
            elif now - started > order["timeout"]:
                stopped = "timeout"
    seconds = time.monotonic() - started
    return {
        "code": code,
        "stopped": stopped,
        "seconds": seconds,
        # Sampling misses a short peak, which the kernel has for the largest single process.
        "peak": max(peak, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024),
        "programs": sorted(programs),
    }


def run(order: Dict[str, Any], log: Log, alive: int) -> Dict[str, Any]:
    def raw(text: str) -> bytes:
        return text.encode("utf-8", "surrogateescape")

    output, feed = os.pipe()
    streams: Dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": feed, "stderr": feed}
    apart = not order.get("interactive")
    try:
        # Kept until the end: a Popen that is collected would reap the child itself.
        child = subprocess.Popen(
            [raw(word) for word in order["argv"]],
            cwd=raw(order["cwd"]),
            env={raw(name): raw(value) for name, value in order["env"].items()},
            start_new_session=apart,
            **(streams if apart else {}),
        )
    except OSError as error:
        problem = "command not found" if isinstance(error, FileNotFoundError) else error.strerror
        log.write(raw("%s: %s\n" % (order["argv"][0], problem)))
        return {"code": 127, "stopped": None, "seconds": 0.0, "peak": 0, "programs": []}
    os.close(feed)
    try:
        outcome = watch(child.pid, output, log, alive, order)
        if outcome["stopped"] == "timeout":
            outcome["stacks"] = stacks(descendants(), order["tracer"], order["out"])
    finally:
        end_all()
    while select.select([output], [], [], 0)[0]:
        data = os.read(output, 1 << 16)
        if not data:
            break
        log.write(data)
    return outcome


def main(folder: str) -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for ending in (signal.SIGTERM, signal.SIGHUP, signal.SIGINT):
        signal.signal(ending, lambda *_: sys.exit("the supervisor was told to stop"))
    with open(os.path.join(folder, "order.json")) as stream:
        order = json.load(stream)
    order["out"] = os.path.join(folder, "out")
    alive = os.open(os.path.join(folder, "alive"), os.O_RDONLY)
    with open(os.path.join(folder, "out", "log"), "wb") as raw_log:
        log = Log(raw_log)
        outcome = run(order, log, alive)
        log.close()
    with open(os.path.join(folder, "out", "outcome.json"), "w") as stream:
        json.dump(outcome, stream)


if __name__ == "__main__":
    main(sys.argv[1])
