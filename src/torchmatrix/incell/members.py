"""Start and follow the supervisor's processes: one plain command, or one for each rank."""

import os
import select
import signal
import subprocess
from typing import Any, Callable, Dict, List, Optional, Tuple

LONGEST_LINE = 1 << 16
# How a rank usually ends when another has gone: on an exception, of Python or of C++.
OFTEN_FOLLOWS = (1, -signal.SIGABRT)


def raw(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


class Output:
    """This passes one process's output to the log.

    The output of a rank goes there in whole lines, each with the rank as a prefix.
    """

    def __init__(self, rank: Optional[int], write: Callable[[bytes], None]) -> None:
        self.prefix = b"" if rank is None else b"[rank%d]:" % rank
        self.write = write
        self.rest = b""

    def feed(self, data: bytes) -> None:
        """Pass on the next bytes of output. Empty data marks the end."""
        if not self.prefix:
            self.write(data)
            return
        lines = (self.rest + data).splitlines(keepends=True)
        unfinished = data and not lines[-1].endswith(b"\n") and len(lines[-1]) < LONGEST_LINE
        self.rest = lines.pop() if unfinished else b""
        self.write(b"".join(map(self.marked, lines)))

    def marked(self, line: bytes) -> bytes:
        # A recent torch puts the same prefix on its own tracebacks.
        start = b"" if line.startswith(self.prefix) else self.prefix + b" "
        return start + line + (b"" if line.endswith((b"\n", b"\r")) else b"\n")


class Members:
    """This starts the processes of a command, relays their output and collects their ends.

    `ended` has the rank and exit code of each, in order of ending. A negative code is a signal.
    """

    def __init__(self, write: Callable[[bytes], None]) -> None:
        self.write = write
        self.outputs: Dict[int, Output] = {}
        self.running: Dict[int, Optional[int]] = {}
        self.ended: List[Tuple[Optional[int], int]] = []
        # Kept until the end: a Popen that is collected would reap the child itself.
        self.children: List[Any] = []

    def start(self, order: Dict[str, Any], added: Dict[str, str]) -> None:
        rank = int(added["RANK"]) if added else None
        output, feed = os.pipe()
        self.outputs[output] = Output(rank, self.write)
        streams: Dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": feed, "stderr": feed}
        apart = not order.get("interactive")
        try:
            child = subprocess.Popen(
                [raw(word) for word in order["argv"]],
                cwd=raw(order["cwd"]),
                env={raw(name): raw(value) for name, value in {**order["env"], **added}.items()},
                start_new_session=apart,
                **(streams if apart else {}),
            )
        finally:
            os.close(feed)
        self.children.append(child)
        self.running[child.pid] = rank

    def relay(self, seconds: float, *others: int) -> bool:
        """Pass on waiting output, and return whether anything was ready to be read.

        Wait up to `seconds` for output, or for one of the descriptors in `others`.
        """
        poll = select.poll()
        for source in (*self.outputs, *others):
            poll.register(source, select.POLLIN)
        ready = poll.poll(seconds * 1000)
        for source, _ in ready:
            data = os.read(source, 1 << 16)
            if source in self.outputs:
                (self.outputs[source] if data else self.outputs.pop(source)).feed(data)
        return bool(ready)

    def drain(self) -> None:
        """Pass on the remaining output. Call this once no process is left to write more."""
        while self.relay(0):
            pass
        for output in self.outputs.values():
            output.feed(b"")

    def reap(self) -> None:
        """Collect the processes that have exited, and adopted orphans too, as init would."""
        found = []
        while self.running:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if not pid:
                break
            if pid in self.running:
                code = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
                found.append((self.running.pop(pid), code))
        # The kernel does not say which of these ended first.
        self.ended += sorted(found, key=lambda end: end[1] in OFTEN_FOLLOWS)

    def failures(self) -> List[Tuple[Optional[int], int]]:
        return [end for end in self.ended if end[1]]
