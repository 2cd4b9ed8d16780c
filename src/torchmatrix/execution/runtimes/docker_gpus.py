"""Ask a container engine for GPUs, and interpret its refusals."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from torchmatrix.execution.runtimes.interface import Ended
from torchmatrix.util.errors import EngineError, Incompatible

# How Docker up to 28, Docker 29, and any engine's CDI say that they know no such GPU.
_NO_SUCH_GPU = re.compile(
    "could not select device driver|failed to discover GPU vendor from CDI|unresolvable CDI devices"
)
_FIRST_PODMAN = (5, 4)
# Under WSL2 this one device stands for all GPUs, and the CDI file names only "all".
_WSL_DEVICE = Path("/dev/dxg")


def run_with_gpus(
    run: Callable[[Any], Ended], gpus: Sequence[str], info: Mapping[str, Any]
) -> Ended:
    """Call `run` with each form of device request in turn, until the engine accepts one."""
    if problem := podman_problem(info):
        raise EngineError(problem, "upgrade it, or use --runtime apptainer or --runtime process")
    requests = [device_request(gpus, info)]
    if requests[0].driver != "cdi":
        # An engine that has only CDI says so in no other way before version 28.
        requests.append(device_request(gpus, info, cdi=True))
    if _WSL_DEVICE.exists():
        requests.append(device_request(["all"], info, cdi=True))
    refusals = []
    for request in requests:
        try:
            return run(request)
        except EngineError as error:
            if unmet := re.search(r"unsatisfied condition: cuda>=[\d.]+", error.message):
                reason = f"the image needs a newer driver: {unmet[0]}"
                raise Incompatible("driver-too-old", reason) from None
            if not _NO_SUCH_GPU.search(error.message):
                raise
            refusals.append(error.message)
    raise EngineError(
        f"this engine cannot give a container a GPU: {refusals[0]}",
        "install the NVIDIA Container Toolkit and run `nvidia-ctk cdi generate`, "
        "or use --runtime process",
    )


def podman_problem(info: Mapping[str, Any]) -> str | None:
    """Return a message if the engine is a Podman that would start a container without its GPUs."""
    version = info.get("ServerVersion", "")
    numbers = tuple(map(int, re.findall(r"\d+", version)[:2]))
    if "BuildahVersion" not in info or numbers >= _FIRST_PODMAN:
        return None
    return f"Podman {version} ignores a request for GPUs through Docker's API, which needs 5.4"


def device_request(gpus: Sequence[str], info: Mapping[str, Any], cdi: bool = False) -> Any:
    """Return a request for GPUs by UUID, since a count would give every trial the same GPUs.

    Podman understands only requests through CDI, the Container Device Interface.
    """
    from docker.types import DeviceRequest

    names = [f"nvidia.com/gpu={uuid}" for uuid in gpus]
    discovered = {device.get("ID") for device in info.get("DiscoveredDevices") or ()}
    if cdi or "BuildahVersion" in info or discovered.issuperset(names):
        return DeviceRequest(driver="cdi", device_ids=names)
    return DeviceRequest(device_ids=list(gpus), capabilities=[["gpu"]])
