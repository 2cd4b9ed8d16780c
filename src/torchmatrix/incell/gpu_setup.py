"""Adapt a trial to the driver as the cell sees it, which only a process inside the cell can tell.

Usage: gpu_setup.py TRIAL_FOLDER. Its last line of output has the variables to change, as JSON.
"""

import ctypes
import json
import os
import sys
from typing import Dict, List, Optional

MIG_ENABLED = 1
UUID_BYTES = 96


def link_libcuda(folder: str) -> None:
    """Link the libcuda that the cell loads into a folder that holds no other library."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        # The probe reports a missing driver.
        return
    with open("/proc/self/maps", "rb") as maps:
        paths = [os.fsdecode(line.split(None, 5)[-1].rstrip(b"\n")) for line in maps]
    found = [path for path in paths if os.path.basename(path).startswith("libcuda.so")]
    for name in ("libcuda.so", "libcuda.so.1") if found else ():
        os.symlink(found[0], os.path.join(folder, name))


def numbered_gpus() -> Optional[List[str]]:
    """Return the UUIDs of the GPUs that CUDA can name by number, in the order of the PCI bus.

    The list is empty once any GPU is in MIG mode, since CUDA then numbers no whole GPU. Without a
    working NVML the result is None.
    """
    try:
        nvml = ctypes.CDLL("libnvidia-ml.so.1")
    except OSError:
        return None
    count = ctypes.c_uint()
    if nvml.nvmlInit_v2() or nvml.nvmlDeviceGetCount_v2(ctypes.byref(count)):
        return None
    # Drivers before 450 have no such function.
    get_mig_mode = getattr(nvml, "nvmlDeviceGetMigMode", None)
    uuids = []
    for index in range(count.value):
        device, uuid = ctypes.c_void_p(), ctypes.create_string_buffer(UUID_BYTES)
        mode, pending = ctypes.c_uint(), ctypes.c_uint()
        if nvml.nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(device)):
            return []
        if get_mig_mode:
            get_mig_mode(device, ctypes.byref(mode), ctypes.byref(pending))
        if mode.value == MIG_ENABLED or nvml.nvmlDeviceGetUUID(device, uuid, UUID_BYTES):
            return []
        uuids.append(uuid.value.decode())
    return uuids


def as_numbers(given: List[str]) -> Dict[str, str]:
    """Name the same GPUs for a torch that counts only the integers in CUDA_VISIBLE_DEVICES."""
    numbered = numbered_gpus()
    if numbered is None:
        # Without NVML, torch asks CUDA itself.
        return {}
    if set(given).issubset(numbered):
        numbers = ",".join(str(numbered.index(uuid)) for uuid in given)
        return {"CUDA_VISIBLE_DEVICES": numbers, "CUDA_DEVICE_ORDER": "PCI_BUS_ID"}
    # CUDA stops reading at -1, while torch goes on and counts the integers after it.
    return {"CUDA_VISIBLE_DEVICES": ",".join([*given, "-1", *map(str, range(len(given)))])}


def main(trial: str) -> None:
    if os.path.isdir(os.path.join(trial, "driver")):
        link_libcuda(os.path.join(trial, "driver"))
    given = os.environ["CUDA_VISIBLE_DEVICES"].split(",")
    changed = as_numbers(given) if os.environ.get("TORCHMATRIX_NUMBER_GPUS") else {}
    print("\n" + json.dumps(changed))


if __name__ == "__main__":
    main(sys.argv[1])
