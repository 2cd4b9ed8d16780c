"""The runtime that needs no engine and no root, and isolates nothing."""

import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

from torchmatrix import commands, resources
from torchmatrix.layers.base import LIBRARIES, LOCALES
from torchmatrix.layers.builder import Builder, CellLayers
from torchmatrix.layers.launcher import launcher_layer
from torchmatrix.runtimes.interface import Conditions, Ended, Launch, ReadyCell


class ProcessRuntime:
    """Python and all that it loads run on the chosen glibc; shell tools run on the host's."""

    name = "process"
    on_host = True

    def __init__(self, builder: Builder) -> None:
        self._builder = builder

    def refusal(self, conditions: Conditions) -> str | None:
        return "the process runtime cannot size /dev/shm" if conditions.shm else None

    def inside(self, host: Path, usual: str) -> str:
        return str(host)

    def prepare(self, layers: CellLayers, lease: ExitStack) -> ReadyCell:
        launcher = lease.enter_context(self._builder.borrow(launcher_layer(layers)))
        return ReadyCell(
            layers,
            interpreter=f"{launcher}/bin/python",
            glibc_folder=str(layers.base / LIBRARIES),
            path=(f"{launcher}/bin", f"{layers.python}/bin"),
            env={"LOCPATH": str(layers.base / LOCALES)},
        )

    def execute(self, launch: Launch) -> Ended:
        script = resources.INCELL / "supervise.py"
        with subprocess.Popen(
            [sys.executable, "-I", "-S", "-B", script, launch.folder],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as supervisor:
            try:
                while True:
                    try:
                        said, _ = supervisor.communicate(timeout=commands.POLL_SECONDS)
                        return Ended(complaint=said.decode(errors="replace"))
                    except subprocess.TimeoutExpired:
                        commands.check_cancelled()
            finally:
                # Not a kill: the supervisor has to live long enough to end the tree below it.
                supervisor.terminate()
