"""Run cells as Docker containers: a base image with the other layers mounted read-only."""

import contextlib
import logging
import os
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from torchmatrix.environments.layers import paths
from torchmatrix.environments.layers.builder import Builder, CellLayers
from torchmatrix.environments.resolve.environment import Root, environment_on
from torchmatrix.environments.resolve.existing import ExistingSystem
from torchmatrix.execution.runtimes import container, engine, host_network, infiniband
from torchmatrix.execution.runtimes.docker_gpus import run_with_gpus
from torchmatrix.execution.runtimes.interface import Conditions, Ended, Launch, ReadyCell
from torchmatrix.util import cancellation, resources
from torchmatrix.util.errors import EngineError
from torchmatrix.util.units import GIB
from torchmatrix.util.workspace import abandoned, locked

logger = logging.getLogger(__name__)

_FOLDER_LABEL = "torchmatrix.trial"
_CANNOT_RUN = {
    **container.CANNOT_RUN,
    Root.IMAGE_FILE: "Docker cannot run this image; use --runtime apptainer",
}
_DEFAULT_SHM = GIB
# NCCL 2.24 to 2.26 fail on the NUMA calls that Docker blocks.
_FOR_GPUS = {"NCCL_CUMEM_HOST_ENABLE": "0"}


class DockerRuntime:
    """This runtime runs each command in a Docker container.

    The container has the user's own uid, an init process, no network unless that is asked for, and
    no added privilege.
    """

    name = "docker"
    on_host = False
    confines = True

    def __init__(self, builder: Builder) -> None:
        self._cache = builder.cache.folder
        self._progress = builder.progress
        self._may_lock_memory = True
        self._client = engine.connect()
        with engine.engine_errors("describe itself"):
            self._info = self._client.info()
        self._sweep()

    def refusal(self, conditions: Conditions, ground: ExistingSystem | None) -> str | None:
        if refusal := _CANNOT_RUN.get(environment_on(ground).root):
            return refusal
        if conditions.memory and not engine.limits_memory(self._info):
            return "this Docker engine cannot limit memory"
        if conditions.memory and not self._info.get("SwapLimit") and _host_has_swap():
            return "this Docker engine cannot keep a container from using swap"
        return None

    def inside(self, host: Path, usual: str) -> str:
        return usual

    def prepare(self, layers: CellLayers, lease: ExitStack) -> ReadyCell:
        if layers.environment.root is Root.BASE_LAYER:
            with locked(self._cache / "locks" / f"{layers.base.parent.name}.image"):
                engine.ensure_image(self._client, layers.base, self._cache)
        return container.ready_cell(layers, _FOR_GPUS)

    def execute(self, launch: Launch) -> Ended:
        if not launch.gpus:
            return self._execute(launch, {})

        def run(request: Any) -> Ended:
            # If the request is ignored, the image's own "all" must not stand.
            visible = {"NVIDIA_VISIBLE_DEVICES": ",".join(launch.gpus)}
            return self._execute(launch, {"device_requests": [request], "environment": visible})

        return run_with_gpus(run, launch.gpus, self._info)

    def _execute(self, launch: Launch, added: dict[str, Any]) -> Ended:
        """Run the container, with the options in `added` over the usual ones.

        With GPUs or InfiniBand it gets unlimited locked memory, where the engine can grant that.
        """
        from docker.types import Ulimit

        adapters = infiniband.devices_for(launch)
        options = self._options(launch) | added
        options["devices"] = [
            f"{path.resolve()}:/dev/infiniband/{path.name}:rw" for path in adapters
        ]
        if (launch.gpus or adapters) and self._may_lock_memory:
            unlimited = Ulimit(name="memlock", soft=-1, hard=-1)
            try:
                return self._run(launch, options | {"ulimits": [unlimited]})
            except EngineError as error:
                if not engine.refused_limit(error):
                    raise
            if adapters and self._may_lock_memory:
                self._progress.note(
                    "this engine refuses unlimited locked memory, which InfiniBand may need; "
                    "--env NCCL_IB_DISABLE=1 does without it"
                )
            self._may_lock_memory = False
        return self._run(launch, options)

    def _run(self, launch: Launch, options: dict[str, Any]) -> Ended:
        api = self._client.api
        # Named, so that it can be removed even if the answer to its creation is lost.
        name = f"torchmatrix-{os.getpid()}-{launch.folder.name}"
        try:
            with engine.engine_errors("run a container"):
                logger.debug("starting the container %s", name)
                created = self._client.containers.create(name=name, **options)
                if launch.interactive:
                    _attach(name)
                else:
                    created.start()
                    cancellation.interruptibly(lambda: api.wait(name))
                state = api.inspect_container(name)["State"]
                if state.get("Error"):
                    raise EngineError(f"Docker could not run a container: {state['Error']}")
                code = state["ExitCode"]
                said = api.logs(name, tail=20).decode(errors="replace") if code else ""
            return Ended(state["OOMKilled"], said or f"the container exited with code {code}")
        finally:
            self._remove(name)

    def _options(self, launch: Launch) -> dict[str, Any]:
        from docker.types import Mount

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
            "environment": engine.NO_GPUS,
            "stdin_open": launch.interactive,
            "tty": launch.interactive and sys.stdin.isatty() and sys.stdout.isatty(),
            "mounts": [*mounts, Mount(paths.TRIAL, str(launch.folder), "bind")],
            "user": f"{uid}:{gid}",
            "userns_mode": engine.user_namespace(self._info),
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
    """Return the image that a cell's containers start from."""
    system = layers.environment.system
    return (system and system.image) or engine.image_tag(layers.base.parent.name)


def _attach(name: str) -> None:
    """Start a container on our terminal with the docker command, since the SDK cannot do that."""
    if not shutil.which("docker"):
        raise EngineError(
            "a shell needs the docker command", "install it, or use --runtime process"
        )
    # The command must reach the engine that the SDK did: DOCKER_HOST, or else the current context.
    env = dict(os.environ)
    if env.get("DOCKER_HOST"):
        env.pop("DOCKER_CONTEXT", None)
    subprocess.call(["docker", "start", "--attach", "--interactive", name], env=env)


def _host_has_swap() -> bool:
    import psutil

    return psutil.swap_memory().total > 0
