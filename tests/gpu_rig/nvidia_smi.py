"""A stand-in for nvidia-smi, which asks NVML through NVIDIA's own bindings."""

import contextlib
import sys

import pynvml as nvml


def describe(index, device):
    return {
        "index": str(index),
        "uuid": nvml.nvmlDeviceGetUUID(device),
        "name": nvml.nvmlDeviceGetName(device),
        "driver_version": nvml.nvmlSystemGetDriverVersion(),
        "compute_cap": "{}.{}".format(*nvml.nvmlDeviceGetCudaComputeCapability(device)),
        "mig.mode.current": "Enabled" if nvml.nvmlDeviceGetMigMode(device)[0] else "Disabled",
    }


def instances(device):
    for index in range(nvml.nvmlDeviceGetMaxMigDeviceCount(device)):
        with contextlib.suppress(nvml.NVMLError_NotFound):
            yield nvml.nvmlDeviceGetMigDeviceHandleByIndex(device, index)


def main(option):
    nvml.nvmlInit()
    for index in range(nvml.nvmlDeviceGetCount()):
        device = nvml.nvmlDeviceGetHandleByIndex(index)
        facts = describe(index, device)
        if option != "-L":
            print(*(facts[field] for field in option.partition("=")[2].split(",")), sep=", ")
            continue
        print("GPU {index}: {name} (UUID: {uuid})".format(**facts))
        for number, instance in enumerate(instances(device)):
            profile = nvml.nvmlDeviceGetName(instance).split()[-1]
            uuid = nvml.nvmlDeviceGetUUID(instance)
            print(f"  MIG {profile:<11} Device {number:>2}: (UUID: {uuid})")


if __name__ == "__main__":
    main(sys.argv[1])
