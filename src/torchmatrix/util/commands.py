"""Run helper programs such as uv and git to their end, or until the work is cancelled.

A cell's supervisor and the service's workers live longer, and are started by their own modules.
"""

import contextlib
import logging
import math
import os
import shlex
import shutil
import signal
import subprocess
import sysconfig
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchmatrix.util import cancellation
from torchmatrix.util.errors import DiskFullError, HarnessError
from torchmatrix.util.text import one_line, without_credentials

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Finished:
    """The exit code, standard output and standard error of a helper program that has ended."""

    code: int
    out: str
    err: str


def log_start(argv: Sequence[str | Path]) -> None:
    """Log that a program starts, without the passwords in its addresses."""
    logger.debug("starting %s", without_credentials(shlex.join(map(str, argv))))


def run(
    argv: Sequence[str | Path],
    *,
    env: Mapping[str, str] | None = None,
    cwd: Path | None = None,
    stdin: str = "",
    cleanup: bool = False,
    timeout: float = math.inf,
) -> Finished:
    """Run a program to its end, or kill its process group if the work is interrupted.

    The program gets its own session, so Ctrl-C reaches only this process and is not mistaken for a
    failure of the program. With `cleanup`, the program runs even if the work has been cancelled.
    """
    if not cleanup:
        cancellation.check()
    log_start(argv)
    with (
        subprocess.Popen(
            [str(word) for word in argv],
            env=env,
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        ) as process,
        contextlib.nullcontext() if cleanup else _ending_with_us(process.pid),
    ):
        feed: bytes | None = stdin.encode()
        deadline = time.monotonic() + timeout
        try:
            while True:
                try:
                    out, err = process.communicate(feed, timeout=cancellation.POLL_SECONDS)
                    break
                except subprocess.TimeoutExpired:
                    feed = None
                    if time.monotonic() > deadline:
                        name = Path(argv[0]).name
                        raise HarnessError(f"{name} did not answer in {timeout:g} s") from None
                    if not cleanup:
                        cancellation.check()
        except BaseException:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            raise
    problems = without_credentials(err.decode(errors="replace"))
    if process.returncode and ("No space left on device" in problems or "quota exce" in problems):
        raise DiskFullError(f"{Path(argv[0]).name} could not write")
    return Finished(process.returncode, os.fsdecode(out), problems)


@contextlib.contextmanager
def _ending_with_us(group: int) -> Iterator[None]:
    """Kill a process group if this process is killed during the block.

    A shell waits on a pipe from this process, and kills the group when the pipe closes.
    """
    with subprocess.Popen(
        ["/bin/sh", "-c", f"read -r _ || kill -s KILL -- -{group}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    ) as guard:
        try:
            yield
        finally:
            guard.kill()


def installed(program: str) -> str | None:
    """Return the path of a program installed with this package, even if it is not on the PATH."""
    schemes = (sysconfig.get_default_scheme(), "posix_user")
    folders = [sysconfig.get_path("scripts", scheme) for scheme in schemes]
    return shutil.which(program, path=os.pathsep.join([*folders, os.environ.get("PATH", "")]))


def check(argv: Sequence[str | Path], doing: str, *, stdin: str = "") -> str:
    """Run a program that should never fail and return its output, or raise HarnessError."""
    finished = run(argv, stdin=stdin)
    if finished.code:
        raise HarnessError(f"could not {doing}: {one_line(finished.err[-300:])}")
    return finished.out
