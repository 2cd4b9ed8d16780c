"""Cells as containers: a base image with the other layers mounted read-only."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from torchmatrix import commands, resources
from torchmatrix.errors import EngineError, Incompatible
from torchmatrix.layers import paths
from torchmatrix.layers.builder import Builder, CellLayers
from torchmatrix.resolve.existing import Ground
from torchmatrix.runtimes import container, engine, host_network
from torchmatrix.runtimes.interface import Conditions, Ended, Launch, ReadyCell
from torchmatrix.units import GIB
from torchmatrix.workspace import abandoned, locked

_FOLDER_LABEL = "torchmatrix.trial"
_DEFAULT_SHM = GIB
# NCCL 2.24 to 2.26 fail on the NUMA calls that Docker blocks.
_FOR_GPUS = {"NCCL_CUMEM_HOST_ENABLE": "0"}


class DockerRuntime:
    """The user's own uid, an init process, no network unless asked, and no added privilege."""

    name = "docker"
    on_host = False
    confines = True

    def __init__(self, builder: Builder) -> None:
        self._cache = builder.cache.folder
        self._client = engine.connect()
        with engine.engine_errors("describe itself"):
            self._info = self._client.info()
        self._sweep()

    def refusal(self, conditions: Conditions, ground: Ground | None) -> str | None:
        if ground and not ground.image:
            return container.NOT_FOR_HOST
        if ground and ground.path:
            return "Docker cannot run this image; use --runtime apptainer"
        if conditions.memory and not self._info.get("MemoryLimit"):
            return "this Docker engine cannot limit memory"
        if conditions.memory and not self._info.get("SwapLimit") and _host_has_swap():
            return "this Docker engine cannot keep a container from using swap"
        return None

    def inside(self, host: Path, usual: str) -> str:
        return usual

    def prepare(self, layers: CellLayers, lease: ExitStack) -> ReadyCell:
        if not layers.ground:
            with locked(self._cache / "locks" / f"{layers.base.parent.name}.image"):
                engine.ensure_image(self._client, layers.base, self._cache)
        return container.ready_cell(layers, _FOR_GPUS)

    def execute(self, launch: Launch) -> Ended:
        try:
            return self._execute(launch)
        except EngineError as error:
            if launch.gpus and (
                unmet := re.search(r"unsatisfied condition: cuda>=[\d.]+", error.message)
            ):
                reason = f"the image needs a newer driver: {unmet[0]}"
                raise Incompatible("driver-too-old", reason) from None
            if not launch.gpus or "could not select device driver" not in error.message:
                raise
        # An engine that has only CDI says so in no other way before version 28.
        try:
            return self._execute(launch, cdi=True)
        except EngineError as error:
            raise EngineError(
                f"this engine cannot give a container a GPU: {error.message}",
                "install the NVIDIA Container Toolkit, or use --runtime process",
            ) from None

    def _execute(self, launch: Launch, cdi: bool = False) -> Ended:
        api = self._client.api
        # Named, so that it can be removed even if the answer to its creation is lost.
        name = f"torchmatrix-{os.getpid()}-{launch.folder.name}"
        try:
            with engine.engine_errors("run a container"):
                created = self._client.containers.create(name=name, **self._options(launch, cdi))
                if launch.interactive:
                    _attach(name)
                else:
                    created.start()
                    commands.interruptibly(lambda: api.wait(name))
                state = api.inspect_container(name)["State"]
                if state.get("Error"):
                    raise EngineError(f"Docker could not run a container: {state['Error']}")
                code = state["ExitCode"]
                said = api.logs(name, tail=20).decode(errors="replace") if code else ""
            return Ended(state["OOMKilled"], said or f"the container exited with code {code}")
        finally:
            self._remove(name)

    def _options(self, launch: Launch, cdi: bool) -> dict[str, Any]:
        from docker.types import Mount, Ulimit

        rootless = engine.is_rootless(self._info)
        uid, gid = engine.user(self._info)
        binds = {
            **launch.binds,
            **container.accounts(launch.folder, uid, gid),
            paths.HARNESS: resources.INCELL,
        }
        mounts = [Mount(at, str(host), "bind", read_only=True) for at, host in binds.items()]
        options = {
            "image": image_of(launch.cell.layers),
            "entrypoint": [launch.cell.interpreter],
            "command": list(container.SUPERVISOR),
            "working_dir": "/",
            "environment": {} if launch.gpus else engine.NO_GPUS,
            "stdin_open": launch.interactive,
            "tty": launch.interactive and sys.stdin.isatty() and sys.stdout.isatty(),
            "mounts": [*mounts, Mount(paths.TRIAL, str(launch.folder), "bind")],
            "user": f"{uid}:{gid}",
            "group_add": [] if rootless else [str(group) for group in os.getgroups()],
            "init": True,
            # torchrun hangs unless the host name resolves, and this one does with no network.
            "hostname": "localhost",
            "network_mode": "bridge" if launch.conditions.network else "none",
            "shm_size": launch.conditions.shm or _DEFAULT_SHM,
            "mem_limit": launch.conditions.memory,
            "memswap_limit": launch.conditions.memory,
            "security_opt": engine.SECURITY,
            "use_config_proxy": False,
            "labels": {engine.CACHE_LABEL: str(self._cache), _FOLDER_LABEL: str(launch.folder)},
        }
        if launch.conditions.network:
            options["extra_hosts"] = host_network.named_hosts()
            if host_network.proxy_is_local():
                options["network_mode"] = "host"
        if launch.peer:
            options |= {"network_mode": "host", "hostname": None}
        if launch.gpus:
            options["device_requests"] = [device_request(launch.gpus, self._info, cdi)]
            # If the request is ignored, the image's own "all" must not stand.
            options["environment"] = {"NVIDIA_VISIBLE_DEVICES": ",".join(launch.gpus)}
            options["ulimits"] = [] if rootless else [Ulimit(name="memlock", soft=-1, hard=-1)]
        return options

    def _remove(self, name: str) -> None:
        # If the engine has gone, the next run's sweep finds the container by its labels.
        with contextlib.suppress(EngineError), engine.engine_errors("remove a container"):
            self._client.api.remove_container(name, force=True, v=True)

    def _sweep(self) -> None:
        """Remove the containers of runs on this cache that were killed."""
        with engine.engine_errors("list containers"):
            ours = self._client.api.containers(
                all=True, filters={"label": [f"{engine.CACHE_LABEL}={self._cache}", _FOLDER_LABEL]}
            )
        for each in ours:
            if abandoned(Path(each["Labels"][_FOLDER_LABEL])):
                self._remove(each["Id"])


def image_of(layers: CellLayers) -> str:
    """The image that a cell's containers start from."""
    return (layers.ground and layers.ground.image) or engine.image_tag(layers.base.parent.name)


def device_request(gpus: Sequence[str], info: Mapping[str, Any], cdi: bool = False) -> Any:
    """By UUID, since a count would give every trial the same GPUs. Podman knows only CDI."""
    from docker.types import DeviceRequest

    names = [f"nvidia.com/gpu={uuid}" for uuid in gpus]
    discovered = {device.get("ID") for device in info.get("DiscoveredDevices") or ()}
    if cdi or "BuildahVersion" in info or discovered.issuperset(names):
        return DeviceRequest(driver="cdi", device_ids=names)
    return DeviceRequest(device_ids=list(gpus), capabilities=[["gpu"]])


def _attach(name: str) -> None:
    """The SDK has no way to hand over a terminal."""
    if not shutil.which("docker"):
        raise EngineError(
            "a shell needs the docker command", "install it, or use --runtime process"
        )
    # The command must reach the engine that the SDK did, which knows nothing of contexts.
    context = {} if os.getenv("DOCKER_HOST") else {"DOCKER_CONTEXT": "default"}
    subprocess.call(
        ["docker", "start", "--attach", "--interactive", name], env=os.environ | context
    )


def _host_has_swap() -> bool:
    import psutil

    return psutil.swap_memory().total > 0
