"""Run cells as Apptainer containers, for an ordinary user on a host with no Docker engine."""

import contextlib
import os
import socket
from contextlib import ExitStack
from pathlib import Path

from torchmatrix.environments.layers import paths
from torchmatrix.environments.layers.builder import Builder, CellLayers
from torchmatrix.environments.resolve.environment import environment_on
from torchmatrix.environments.resolve.existing import ExistingSystem
from torchmatrix.execution.runtimes import container, infiniband
from torchmatrix.execution.runtimes.apptainer_cli import Apptainer, failure
from torchmatrix.execution.runtimes.apptainer_images import Images
from torchmatrix.execution.runtimes.child import run_supervisor
from torchmatrix.execution.runtimes.interface import Conditions, Ended, Launch, ReadyCell
from torchmatrix.util import resources

# Where --nv puts the driver's libraries.
_DRIVER = "/.singularity.d/libs"


class ApptainerRuntime:
    """This runtime runs each command in an Apptainer container, from the same layers as Docker.

    The container gets none of the host's variables, home or site-wide folders, and no network
    unless that is asked for.
    """

    name = "apptainer"
    on_host = False
    confines = False

    def __init__(self, builder: Builder) -> None:
        self._apptainer = Apptainer.find(builder.cache.folder)
        self._images = Images(self._apptainer, builder)
        if not self._apptainer.own_network:
            builder.progress.note(
                "this host allows Apptainer no network namespace, so cells can use its network"
            )

    def refusal(self, conditions: Conditions, ground: ExistingSystem | None) -> str | None:
        if refusal := container.CANNOT_RUN.get(environment_on(ground).root):
            return refusal
        return "the apptainer runtime cannot size /dev/shm" if conditions.shm else None

    def inside(self, host: Path, usual: str) -> str:
        return usual

    def prepare(self, layers: CellLayers, lease: ExitStack) -> ReadyCell:
        root = layers.base
        if (system := layers.environment.system) and system.image:
            root = self._images.root(system.image, system.path, layers.python, lease)
        return container.ready_cell(layers, {"LD_LIBRARY_PATH": _DRIVER}, root)

    def execute(self, launch: Launch) -> Ended:
        assert launch.cell.root and launch.tmp
        network = launch.conditions.network or launch.peer is not None
        (launch.folder / "hosts").write_bytes(_hosts(network, launch.peer))
        binds = {
            **launch.binds,
            **container.accounts(launch.folder, os.getuid(), os.getgid()),
            paths.HARNESS: resources.INCELL,
            "/etc/hosts": launch.folder / "hosts",
        }
        writable = {paths.TRIAL: launch.folder, "/tmp": launch.tmp, "/var/tmp": launch.tmp}
        writable |= {str(device): device for device in infiniband.devices_for(launch)}
        command = self._apptainer.command(
            launch.cell.root,
            binds,
            [launch.cell.interpreter, *container.SUPERVISOR],
            writable=writable,
            network=network,
            host_name=launch.peer is not None,
            gpus=bool(launch.gpus),
        )
        # Read where a site has --nv go through nvidia-container-cli.
        visible = {"NVIDIA_VISIBLE_DEVICES": ",".join(launch.gpus) or "void"}
        said = run_supervisor(command, launch, self._apptainer.environment() | visible)
        # The supervisor opens the log before anything else.
        if not (launch.folder / "out/log").exists():
            raise failure("start the cell", said)
        return Ended(complaint=said)


def _hosts(network: bool, peer: str | None) -> bytes:
    """Return the content of the cell's /etc/hosts.

    A site may refuse a container a name of its own, so the host's name has to resolve as well.
    """
    name = socket.gethostname()
    lines = [b"127.0.0.1 localhost"]
    # The host may know names by means that a cell's glibc lacks, such as LDAP.
    for known in (name, peer) if peer else ():
        with contextlib.suppress(OSError, UnicodeError):
            lines.append(f"{socket.gethostbyname(known)} {known}".encode())
    if network:
        with contextlib.suppress(OSError):
            lines += Path("/etc/hosts").read_bytes().splitlines()
    if not peer:
        lines.append(f"127.0.0.1 {name}".encode())
    return b"\n".join([*lines, b""])
