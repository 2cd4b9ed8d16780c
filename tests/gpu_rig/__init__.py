"""A GPU host with no GPU: a driver laid out as a distribution does, in a mount namespace.

NVML, nvidia-smi, the device files and the container toolkit's hook are stand-ins. libcuda is
NVIDIA's own or an empty library, and neither can run a kernel.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from driver import lacking

from torchmatrix.analysis.pipeline import Request, planned
from torchmatrix.definition.flags import Flags
from torchmatrix.util.progress import Progress

HERE = Path(__file__).parent
VERSION = "595.45.04"
MULTIARCH = "usr/lib/x86_64-linux-gnu"
DRIVER_FOLDERS = {
    "debian": f"{MULTIARCH}/nvidia/current",
    "rhel": "usr/lib64",
    "wsl2": "usr/lib/wsl/lib",
}
# The device files that each GPU and instance of nvml.c needs.
WHOLE = {f"GPU-{n}": [f"nvidia{n}"] for n in range(3)}
MIG = {f"MIG-{n}": ["nvidia3", f"nvidia-caps/nvidia-cap{n}"] for n in range(3)}
ADAPTER = "/dev/infiniband/uverbs0"


def build_driver(folder, real_libcuda):
    """Put libcuda and NVML in a folder. What is compiled here loads on every glibc."""
    with planned(Request(Flags(run="true", axes=["torch=none"])), Progress()) as plan:
        with plan.builder.toolchain() as toolchain:
            for name, source in (("libnvidia-ml", HERE / "nvml.c"), ("libcuda", os.devnull)):
                flags = ["-shared", "-fPIC", f"-Wl,-soname,{name}.so.1", "-x", "c", source]
                output = folder / f"{name}.so.{VERSION}"
                subprocess.run([toolchain / "bin/gcc", *flags, "-o", output], check=True)
        if real_libcuda:
            conda = plan.builder.sources.conda
            files = conda.solve([f"cuda-compat-impl={VERSION}"], "2.28")
            conda.extract(next(f for f in files if f["name"] == "cuda-compat-impl"), folder / "all")
            (folder / f"all/cuda-compat/libcuda.so.{VERSION}").replace(output)
    return folder


class Rig:
    """A command that starts with `prefix` runs on this host. `gpus` is WHOLE, MIG or both."""

    def __init__(self, folder, driver, layout, gpus):
        self.folder = folder
        self.driver_folder = DRIVER_FOLDERS[layout]
        self.gpus = {"all": ["dxg"]} if layout == "wsl2" else gpus
        self._install_driver(driver, layout)
        for name in ("infiniband/uverbs0", *(n for names in self.gpus.values() for n in names)):
            self._write(f"dev/{name}", "")
        self._write("etc/cdi/nvidia.json", json.dumps(self._cdi_file()))
        self.prefix = self._entrance()

    def _write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)
        return self.folder / name

    def _link(self, name, target):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).symlink_to(target)

    def _install_driver(self, driver, layout):
        for name in ("libcuda.so", "libnvidia-ml.so"):
            real = f"{name}.{VERSION}"
            self._link(f"{self.driver_folder}/{name}.1", real)
            (self.folder / self.driver_folder / real).hardlink_to(driver / real)
            for alias in (name, f"{name}.1") if layout == "debian" else ():
                alternative = f"etc/alternatives/nvidia--{alias}-x86_64-linux-gnu"
                self._link(alternative, f"/{self.driver_folder}/{real}")
                self._link(f"{MULTIARCH}/{alias}", f"/{alternative}")
        if layout != "debian":
            self._write("etc/ld.so.conf.d/driver.conf", f"/{self.driver_folder}\n")
        programs = self.driver_folder if layout == "wsl2" else "usr/bin"
        script = f"#!{sys.executable}\n{(HERE / 'nvidia_smi.py').read_text()}"
        self._write(f"{programs}/nvidia-smi", script).chmod(0o755)

    def _cdi_file(self):
        """As in NVIDIA's own, libraries keep their host paths and come without their links."""
        libraries = [f"/{self.driver_folder}/lib{n}.so.{VERSION}" for n in ("cuda", "nvidia-ml")]
        hook = [sys.executable, str(HERE / "ldcache_hook.py"), f"/{self.driver_folder}"]
        devices = []
        for name, files in self.gpus.items():
            nodes = [{"path": f"/dev/{file}", "hostPath": "/dev/zero"} for file in files]
            devices.append({"name": name, "containerEdits": {"deviceNodes": nodes}})
        edits = {
            "mounts": [
                {"hostPath": path, "containerPath": path, "options": ["ro", "bind"]}
                for path in libraries
            ],
            "hooks": [{"hookName": "createContainer", "path": hook[0], "args": hook}],
        }
        return {
            "cdiVersion": "0.5.0",
            "kind": "nvidia.com/gpu",
            "devices": devices,
            "containerEdits": edits,
        }

    def _entrance(self):
        prefix = ["unshare", "--mount", HERE / "enter", self.folder]
        if os.getuid():
            prefix.insert(1, "--map-root-user")
            prefix += ["unshare", f"--map-user={os.getuid()}", f"--map-group={os.getgid()}"]
        tried = subprocess.run([*prefix, "true"], capture_output=True, text=True)
        if tried.returncode:
            lacking(f"a mount namespace with overlays: {tried.stderr}")
        return prefix
