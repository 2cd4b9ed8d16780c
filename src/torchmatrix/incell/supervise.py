"""Run one command, or a copy of it for each rank; watch the process tree, and leave none of it.

Usage: supervise.py TRIAL_FOLDER. It reads `order.json` there and writes `out/log` and
`out/outcome.json`. It stops when the host lets go of the lock on `alive`, so a cell ends even
after torchmatrix itself is killed.
"""

import ctypes
import errno
import fcntl
import json
import os
import resource
import signal
import subprocess
import sys
import time
from typing import TYPE_CHECKING, Any, Dict, List, Optional

if TYPE_CHECKING:
    from .cpu_wait import CpuWait
    from .cut_log import Log
    from .inspect_tree import read_proc, stacks
    from .members import Members, raw
else:
    sys.path.append(os.path.dirname(os.path.abspath(__file__)))
    from cpu_wait import CpuWait
    from cut_log import Log
    from inspect_tree import read_proc, stacks
    from members import Members, raw

PR_SET_CHILD_SUBREAPER = 36
ENDINGS = (signal.SIGTERM, signal.SIGHUP, signal.SIGINT)
TICK = 0.05
RELAXED_TICK = 0.25
# Reading the memory of a large process walks all its pages. Where there is no limit to enforce,
# that gets at most this share of a core, so that it does not slow the workload.
WEIGHING_SHARE = 0.02
# The rank that was first to go wrong may be slower to say so and exit than one that it took along.
LAST_WORDS = 2.0
# On a busy host a trial may take this many times its timeout, or at least this many seconds more.
MOST_TIMEOUTS, LEAST_PATIENCE = 4, 60.0
GPU_SETUP_SECONDS = 300


def descendants() -> List[int]:
    """Return the ids of all processes below this one.

    Daemons are included: as a subreaper, this process adopts every orphan below it.
    """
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
    """Return a process's proportional set size, which counts pages that forks share only once.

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
    # Nothing may cut this short.
    for ending in ENDINGS:
        signal.signal(ending, signal.SIG_IGN)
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
    # On a cluster's file system the host holds only a record lock, which flock may not see.
    try:
        fcntl.lockf(alive, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return error.errno not in (errno.EAGAIN, errno.EACCES)
    return True


def overdue(elapsed: float, waited: float, timeout: float) -> Optional[str]:
    """Say why to stop a tree, if at all. Time that it waited for a core does not count."""
    if elapsed - waited > timeout:
        return "timeout"
    return "starved" if elapsed > max(MOST_TIMEOUTS * timeout, timeout + LEAST_PATIENCE) else None


def watch(members: Members, alive: int, order: Dict[str, Any]) -> Dict[str, Any]:
    """Watch the processes until all have exited, one has failed, or they have to be stopped.

    Return the facts that go into `outcome.json`.
    """
    wake, alarm = os.pipe2(os.O_NONBLOCK)
    signal.set_wakeup_fd(alarm)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    started = time.monotonic()
    next_look = next_weighing = started + TICK
    limit = order["watched_memory"]
    programs = set(map(program_of, members.running))
    peak, stopped = 0, None
    waiting = CpuWait(order["cores"])
    members.reap()
    while members.running and not members.failures() and not stopped:
        now = time.monotonic()
        if now >= next_look:
            tree = descendants()
            programs.update(map(program_of, tree))
            if limit or now >= next_weighing:
                spent = time.process_time()
                peak = max(peak, sum(map(memory_of, tree)))
                next_weighing = now + (time.process_time() - spent) / WEIGHING_SHARE
            waiting.look(tree)
            next_look = time.monotonic() + (TICK if limit else RELAXED_TICK)
            if host_is_gone(alive):
                stopped = "host"
            elif limit and peak > limit:
                stopped = "memory"
            elif now - started > order["timeout"]:
                stopped = overdue(now - started, waiting.seconds(tree), order["timeout"])
        if not stopped:
            members.relay(TICK, wake)
            members.reap()
    ended = time.monotonic()
    while members.running and not stopped and time.monotonic() < ended + LAST_WORDS:
        if limit and sum(map(memory_of, descendants())) > limit:
            break
        members.relay(TICK, wake)
        members.reap()
    failures = members.failures()
    return {
        "code": None if stopped else failures[0][1] if failures else 0,
        "failed_ranks": [failure for failure in failures if failure[0] is not None],
        "stopped": stopped,
        "seconds": ended - started,
        # Sampling misses a short peak, which the kernel has for the largest single process.
        "peak": max(peak, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024),
        "programs": sorted(programs),
    }


def run(order: Dict[str, Any], log: Log, alive: int) -> Dict[str, Any]:
    members = Members(log.write)
    try:
        for added in order.get("ranks") or [{}]:
            try:
                members.start(order, added)
            except OSError as error:
                # With one rank started, the command is sound and this host is at its limits.
                if members.running:
                    raise
                said = "command not found" if error.errno == errno.ENOENT else error.strerror
                log.write(raw("%s: %s\n" % (order["argv"][0], said)))
                return {"code": 127, "stopped": None, "seconds": 0.0, "peak": 0, "programs": []}
        outcome = watch(members, alive, order)
        if outcome["stopped"] == "timeout":
            outcome["stacks"] = stacks(descendants(), order["tracer"], order["out"])
    finally:
        end_all()
    members.drain()
    return outcome


def set_up_gpus(folder: str, env: Dict[str, str]) -> Dict[str, str]:
    """Run gpu_setup.py on the cell's own Python, and return the variables that it changes."""
    script = os.path.join(os.path.dirname(os.path.abspath(__file__)), "gpu_setup.py")
    said = subprocess.check_output(
        [os.path.join(folder, "venv/bin/python"), "-S", script, folder],
        env={raw(name): raw(value) for name, value in env.items()},
        stdin=subprocess.DEVNULL,
        timeout=GPU_SETUP_SECONDS,
    )
    return dict(json.loads(said.splitlines()[-1].decode()))


def stop(*_: object) -> None:
    sys.exit("the supervisor was told to stop")


def main(folder: str) -> None:
    ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    for ending in ENDINGS:
        signal.signal(ending, stop)
    with open(os.path.join(folder, "order.json")) as stream:
        order = json.load(stream)
    order["out"] = os.path.join(folder, "out")
    alive = os.open(os.path.join(folder, "alive"), os.O_RDONLY)
    with open(os.path.join(folder, "out", "log"), "wb") as raw_log:
        log = Log(raw_log)
        if order["env"].get("CUDA_VISIBLE_DEVICES"):
            order["env"].update(set_up_gpus(folder, order["env"]))
        outcome = run(order, log, alive)
        log.close()
    with open(os.path.join(folder, "out", "outcome.json"), "w") as stream:
        json.dump(outcome, stream)


if __name__ == "__main__":
    main(sys.argv[1])
