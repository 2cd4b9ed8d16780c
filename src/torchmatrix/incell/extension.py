"""Build the package in the current folder into a wheel, against this cell's torch.

Usage: extension.py ORDER, a JSON object with `out`, `options`, `backend`, `backend_path` and
`capabilities`.
"""

import functools
import glob
import importlib
import json
import os
import subprocess
import sys
import sysconfig
from typing import Any, List

DEFAULT_CAPABILITY = "8.0"


def architectures(capabilities: List[str]) -> str:
    """Return a value for TORCH_CUDA_ARCH_LIST that suits these GPUs.

    For each GPU it has the nearest architecture that torch has kernels for, which the matching nvcc
    is sure to know. A GPU that torch cannot use is then found incompatible, and not taken for a
    failed build.
    """
    script = "import torch; print(torch._C._cuda_getArchFlags())"
    flags = subprocess.check_output([sys.executable, "-c", script]).decode().split()
    built = [
        divmod(int(flag[3:]), 10) for flag in flags if flag[:3] == "sm_" and flag[3:].isdigit()
    ]
    chosen = set()
    for capability in capabilities:
        major, minor = map(int, capability.split("."))
        fitting = [arch for arch in built if arch[0] == major and arch[1] <= minor]
        if fitting:
            chosen.add("%d.%d" % max(fitting))
    return ";".join(sorted(chosen)) or DEFAULT_CAPABILITY


def add_path(name: str, folders: List[str]) -> None:
    os.environ[name] = ":".join(filter(None, [os.environ.get(name), *folders]))


def offer_cuda(capabilities: List[str], links: str) -> None:
    """Set the variables through which the build finds CUDA.

    It gets nvcc's own headers, and cuBLAS and the others from the very wheels that torch loads.
    """
    target = os.environ["CUDA_HOME"] + "/targets/x86_64-linux"
    wheels = glob.escape(sysconfig.get_path("purelib")) + "/nvidia/*"
    includes = [target + "/include", target + "/include/cccl"]
    add_path("CPATH", includes + sorted(glob.glob(wheels + "/include")))
    os.mkdir(links)
    for library in glob.glob(wheels + "/lib/lib*.so.*"):
        link = os.path.join(links, os.path.basename(library).partition(".so.")[0] + ".so")
        if not os.path.lexists(link):
            os.symlink(library, link)
    add_path("LIBRARY_PATH", [target + "/lib", target + "/lib/stubs", links])
    if "TORCH_CUDA_ARCH_LIST" not in os.environ:
        os.environ["TORCH_CUDA_ARCH_LIST"] = architectures(capabilities)
    print("TORCH_CUDA_ARCH_LIST=" + os.environ["TORCH_CUDA_ARCH_LIST"])


def main(order: Any) -> int:
    os.mkdir(order["out"])
    if "CUDA_HOME" in os.environ:
        offer_cuda(order["capabilities"], order["out"] + "-libraries")
    if not order["backend"]:
        command = ["setup.py", "bdist_wheel", "--dist-dir", order["out"], *order["options"]]
        print("python", *command)
        return subprocess.call([sys.executable, *command])
    sys.path[:1] = [os.path.abspath(folder) for folder in order["backend_path"]]
    module, _, name = order["backend"].partition(":")
    backend: Any = functools.reduce(
        getattr, name.split(".") if name else [], importlib.import_module(module)
    )
    backend.build_wheel(order["out"], dict(o.partition("=")[::2] for o in order["options"]))
    return 0


if __name__ == "__main__":
    sys.exit(main(json.loads(sys.argv[1])))
