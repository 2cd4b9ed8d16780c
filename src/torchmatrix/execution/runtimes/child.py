"""Running the supervisor below this process, with no engine between."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from torchmatrix.execution.runtimes.interface import Launch
from torchmatrix.util import cancellation, commands


def run_supervisor(
    argv: Sequence[str | Path], launch: Launch, env: Mapping[str, str] | None = None
) -> str:
    """To its end, or until the run is interrupted. Returns what it had to say itself."""
    commands.log_start(argv)
    if launch.interactive:
        with subprocess.Popen(argv, env=env) as shell:
            try:
                return f"exit code {shell.wait()}"
            finally:
                _stop(shell)
    with subprocess.Popen(
        argv,
        env=env,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    ) as supervisor:
        try:
            while True:
                try:
                    said, _ = supervisor.communicate(timeout=cancellation.POLL_SECONDS)
                    return said.decode(errors="replace")
                except subprocess.TimeoutExpired:
                    cancellation.check()
        finally:
            _stop(supervisor)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """Not a kill: the supervisor has to live long enough to end the tree below it.

    Told again and again, since a container that is still starting can lose the signal.
    """
    while process.poll() is None:
        process.terminate()
        try:
            process.wait(1)
        except subprocess.TimeoutExpired:
            continue
