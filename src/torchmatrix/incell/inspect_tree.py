"""Take the stacks of processes that have run into their timeout."""

import json
import os
import signal
import subprocess
import time
from typing import Any, Dict, List, Optional

# The witness has faulthandler answer this one.
DUMP_SIGNAL = signal.SIGRTMIN + 11
AT_ONCE = 8
PATIENCE = 30.0


def read_proc(pid: object, name: str) -> bytes:
    try:
        with open("/proc/%s/%s" % (pid, name), "rb") as stream:
            return stream.read()
    except OSError:
        return b""


def describe(pid: int) -> Dict[str, Any]:
    variables = dict(entry.partition(b"=")[::2] for entry in read_proc(pid, "environ").split(b"\0"))
    rank = variables.get(b"RANK") or variables.get(b"OMPI_COMM_WORLD_RANK")
    words = read_proc(pid, "cmdline").decode(errors="replace").split("\0")
    return {
        "pid": pid,
        "rank": rank.decode(errors="replace") if rank else None,
        "command": " ".join([os.path.basename(words[0]), *words[1:]]).strip()[:200],
        "waits": read_proc(pid, "wchan").decode(errors="replace").strip("0"),
        "source": "kernel",
    }


def threads_of(pid: int, output: bytes) -> List[Dict[str, Any]]:
    def frame(found: Dict[str, Any]) -> str:
        line = ":%d" % found["line"] if found["line"] else ""
        place = found["filename"] if line else os.path.basename(found["filename"])
        return "%s (%s%s)" % (found["name"][:200], place, line)

    threads = sorted(
        json.loads(output.decode(errors="replace")), key=lambda t: t["os_thread_id"] != pid
    )
    return [
        {"name": t["thread_name"] or "unnamed", "frames": list(map(frame, t["frames"]))}
        for t in threads
    ]


def trace(processes: List[Dict[str, Any]], command: List[str], folder: str) -> None:
    """Add py-spy's stacks to the processes' records.

    Several are traced at a time, since each py-spy reads the symbols of every library.
    """
    for first in range(0, len(processes), AT_ONCE):
        running = []
        for process in processes[first : first + AT_ONCE]:
            output = open(os.path.join(folder, "stack-%d" % process["pid"]), "w+b")  # noqa: SIM115
            argv = [*command, "--pid", str(process["pid"])]
            running.append(
                (process, output, subprocess.Popen(argv, stdout=output, stderr=subprocess.DEVNULL))
            )
        end = time.monotonic() + PATIENCE
        for process, output, tracer in running:
            with output:
                try:
                    tracer.wait(max(0, end - time.monotonic()))
                    output.seek(0)
                    process.update(
                        threads=threads_of(process["pid"], output.read()), source="py-spy"
                    )
                except (subprocess.TimeoutExpired, ValueError, KeyError):
                    tracer.kill()
                    tracer.wait()


def ask_faulthandler(process: Dict[str, Any], path: str) -> None:
    """Signal a process to dump its Python stacks, and add the dump to its record.

    Processes are asked one at a time, since they all append to one file. One that has no handler
    for the signal is left alone, since the signal would kill it.
    """
    caught = read_proc(process["pid"], "status").partition(b"SigCgt:")[2].split()[:1]
    if not caught or not int(caught[0], 16) >> (DUMP_SIGNAL - 1) & 1:
        return
    start = size = os.path.getsize(path)
    os.kill(process["pid"], DUMP_SIGNAL)
    for _ in range(40):
        time.sleep(0.05)
        before, size = size, os.path.getsize(path)
        if size == before > start:
            break
    with open(path, "rb") as stream:
        stream.seek(start)
        process.update(dump=stream.read().decode(errors="replace"), source="faulthandler")


def stacks(pids: List[int], tracer: Optional[str], folder: str) -> List[Dict[str, Any]]:
    """Return a record of each process, with the best stack that can be had.

    That is native and Python frames where tracing is allowed, else Python's frames alone, else the
    name of the kernel function in which the process waits.
    """
    processes = [process for process in map(describe, pids) if process["command"]]
    for flags in (["--native"], []) if tracer else ():
        try:
            left = [process for process in processes if not process.get("threads")]
            trace(left, [str(tracer), "dump", "--json", *flags], folder)
        except OSError:
            break
    for process in processes:
        try:
            if not process.get("threads"):
                ask_faulthandler(process, os.path.join(folder, "stacks"))
        except OSError:
            continue
    return processes
