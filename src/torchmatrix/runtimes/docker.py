"""Cells as containers: a base image with the other layers mounted read-only."""

import contextlib
import os
import threading
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from torchmatrix import commands, resources
from torchmatrix.errors import EngineError
from torchmatrix.layers import paths
from torchmatrix.layers.base import LIBRARIES
from torchmatrix.layers.builder import Builder, CellLayers
from torchmatrix.runtimes import engine
from torchmatrix.runtimes.interface import Conditions, Ended, Launch, ReadyCell
from torchmatrix.units import GIB
from torchmatrix.workspace import abandoned, locked

USER = "cell"
_FOLDER_LABEL = "torchmatrix.trial"
_DEFAULT_SHM = GIB


class DockerRuntime:
    """The user's own uid, an init process, no network unless asked, and no added privilege."""

    name = "docker"
    on_host = False

    def __init__(self, builder: Builder) -> None:
        self._cache = builder.cache.folder
        self._client = engine.connect()
        with engine.engine_errors("describe itself"):
            self._info = self._client.info()
        self._sweep()

    def refusal(self, conditions: Conditions) -> str | None:
        if conditions.memory and not self._info.get("MemoryLimit"):
            return "this Docker engine cannot limit memory"
        if conditions.memory and not self._info.get("SwapLimit") and _host_has_swap():
            return "this Docker engine cannot keep a container from using swap"
        return None

    def inside(self, host: Path, usual: str) -> str:
        return usual

    def prepare(self, layers: CellLayers, lease: ExitStack) -> ReadyCell:
        with locked(self._cache / "locks" / f"{layers.base.parent.name}.image"):
            engine.ensure_image(self._client, layers.base, self._cache)
        path = (f"{paths.PYTHON}/bin", "/usr/bin")
        return ReadyCell(layers, f"{paths.PYTHON}/bin/python", f"/{LIBRARIES}", path)

    def execute(self, launch: Launch) -> Ended:
        api = self._client.api
        # Named, so that it can be removed even if the answer to its creation is lost.
        name = f"torchmatrix-{os.getpid()}-{launch.folder.name}"
        try:
            with engine.engine_errors("run a container"):
                self._client.containers.create(name=name, **self._options(launch)).start()
                code = self._wait(name)
                killed = api.inspect_container(name)["State"]["OOMKilled"]
                said = api.logs(name, tail=20).decode(errors="replace") if code else ""
            return Ended(killed, said or f"the container exited with code {code}")
        finally:
            self._remove(name)

    def _wait(self, name: str) -> int:
        answers: list[Any] = []

        def wait() -> None:
            try:
                answers.append(self._client.api.wait(name)["StatusCode"])
            except Exception as error:
                answers.append(error)

        waiter = threading.Thread(target=wait, daemon=True)
        waiter.start()
        while waiter.is_alive():
            waiter.join(commands.POLL_SECONDS)
            commands.check_cancelled()
        if isinstance(answers[0], Exception):
            raise answers[0]
        return int(answers[0])

    def _options(self, launch: Launch) -> dict[str, Any]:
        from docker.types import DeviceRequest, Mount, Ulimit

        # In a rootless engine the user is root inside, and any other uid owns nothing.
        rootless = any("rootless" in option for option in self._info.get("SecurityOptions") or ())
        uid, gid = (0, 0) if rootless else (os.getuid(), os.getgid())
        (launch.folder / "passwd").write_text(f"{USER}:x:{uid}:{gid}::{paths.TRIAL}/home:/bin/sh\n")
        (launch.folder / "group").write_text(f"{USER}:x:{gid}:\n")
        binds = {
            **launch.binds,
            paths.HARNESS: resources.INCELL,
            "/etc/passwd": launch.folder / "passwd",
            "/etc/group": launch.folder / "group",
        }
        mounts = [Mount(at, str(host), "bind", read_only=True) for at, host in binds.items()]
        supervisor = [launch.cell.interpreter, "-I", "-S", "-B", f"{paths.HARNESS}/supervise.py"]
        options = {
            "image": engine.image_tag(launch.cell.layers.base.parent.name),
            "command": [*supervisor, paths.TRIAL],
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
            "security_opt": ["no-new-privileges", "label=disable"],
            "use_config_proxy": False,
            "labels": {engine.CACHE_LABEL: str(self._cache), _FOLDER_LABEL: str(launch.folder)},
        }
        if launch.gpus:
            request = DeviceRequest(device_ids=list(launch.gpus), capabilities=[["gpu"]])
            options["device_requests"] = [request]
            options["ulimits"] = [] if rootless else [Ulimit(name="memlock", soft=-1, hard=-1)]
        return options

    def _remove(self, name: str) -> None:
        # If the engine has gone, the next run's sweep finds the container by its labels.
        with contextlib.suppress(EngineError), engine.engine_errors("remove a container"):
            self._client.api.remove_container(name, force=True)

    def _sweep(self) -> None:
        """Remove the containers of runs on this cache that were killed."""
        with engine.engine_errors("list containers"):
            ours = self._client.api.containers(
                all=True, filters={"label": [f"{engine.CACHE_LABEL}={self._cache}", _FOLDER_LABEL]}
            )
        for container in ours:
            if abandoned(Path(container["Labels"][_FOLDER_LABEL])):
                self._remove(container["Id"])


def _host_has_swap() -> bool:
    import psutil

    return psutil.swap_memory().total > 0
