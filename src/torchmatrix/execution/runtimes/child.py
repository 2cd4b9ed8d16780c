"""Run the supervisor as a child of this process, with no container engine between."""

import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

from torchmatrix.execution.runtimes.interface import Launch
from torchmatrix.util import cancellation, commands


def run_supervisor(
    argv: Sequence[str | Path], launch: Launch, env: Mapping[str, str] | None = None
) -> str:
    """Run the supervisor until it ends or the run is interrupted, and return its own output."""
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
    """Send SIGTERM until the supervisor exits.

    It is not killed, because it has to live long enough to end the processes below it. The signal
    is repeated, since a container that is still starting can lose it.
    """
    while process.poll() is None:
        process.terminate()
        try:
            process.wait(1)
        except subprocess.TimeoutExpired:
            continue
