"""Import torch, and ask the process and its libraries what they are.

Usage: probe.py REPORT TORCH [PACKAGE...]. The report is written before each import too, so that a
crash leaves what was known until then.
"""

import csv
import ctypes
import importlib
import json
import os
import re
import sys
import sysconfig
from typing import Any, Callable, Dict, List, Optional

witness = sys.modules["_torchmatrix_witness"]


def installed(names: List[str]) -> Dict[str, Any]:
    """Return the version and top-level modules of each of these packages that is present."""
    site = sysconfig.get_path("purelib")
    found = {}
    for entry in os.listdir(site) if names else ():
        stem, _, version = entry[: -len(".dist-info")].rpartition("-")
        name = re.sub(r"[-_.]+", "-", stem).lower()
        if entry.endswith(".dist-info") and name in names:
            with open(os.path.join(site, entry, "RECORD"), encoding="utf-8") as record:
                files = [row[0] for row in csv.reader(record) if row]
            tops = (re.fullmatch(r"(\w+)(/__init__\.py|\.py|\.[^/]*so)", file) for file in files)
            found[name] = {"version": version, "modules": sorted({t.group(1) for t in tops if t})}
    return found


def dotted(number: Any, wide_from: int) -> str:
    """Turn a version number of NVIDIA's, or a tuple, into a dotted version.

    NVIDIA counts a major version as 1,000, and in numbers from `wide_from` on as 10,000.
    """
    if not isinstance(number, int):
        return ".".join(str(part) for part in number[:3])
    major, rest = divmod(number, 10000 if number >= wide_from else 1000)
    return "%d.%d.%d" % (major, rest // 100, rest % 100)


def library(prefix: str) -> Optional[ctypes.CDLL]:
    paths = [p for p in witness.mapped_libraries() if os.path.basename(p).startswith(prefix)]
    return ctypes.CDLL(paths[0]) if paths else None


def cudnn_version(torch: Any) -> str:
    shared = library("libcudnn.so")
    return dotted(shared.cudnnGetVersion() if shared else torch.backends.cudnn.version(), 90000)


def nccl_version(torch: Any) -> str:
    """Return the version of NCCL, asking the shared library itself if one is loaded.

    torch's own answer is a compile-time constant, right only where NCCL is built in.
    """
    shared = library("libnccl.so")
    if not shared:
        return dotted(__import__("torch.cuda.nccl").cuda.nccl.version(), 20000)
    number = ctypes.c_int()
    shared.ncclGetVersion(ctypes.byref(number))
    return dotted(number.value, 20000)


def gpu_problem(torch: Any) -> str:
    """Return why torch cannot run a kernel or see all the GPUs that it was given, or else ""."""
    try:
        (torch.ones(2, device="cuda") + 1).sum().item()
        return too_few(torch.cuda.device_count())
    except Exception as error:
        return "%s: %s" % (type(error).__name__, error)


def driver_problem() -> str:
    """Return why the driver does not see all the GPUs given, or else "". It needs no torch."""
    seen = ctypes.c_int()
    try:
        driver = ctypes.CDLL("libcuda.so.1")
        code = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(seen))
    except (OSError, AttributeError) as error:
        return "OSError: %s" % error
    return "the driver answers with error %d" % code if code else too_few(seen.value)


def too_few(seen: int) -> str:
    # CUDA reads no further than -1.
    given = len(os.environ["CUDA_VISIBLE_DEVICES"].partition(",-1")[0].split(","))
    return "" if seen == given else "it sees %d of %d GPUs" % (seen, given)


def from_git() -> Dict[str, Any]:
    """Return the top-level modules of each git axis, and the modules that have to import."""
    folder = os.path.join(sysconfig.get_path("purelib"), "_torchmatrix_git")
    found = {}
    for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
        with open(os.path.join(folder, name)) as stream:
            found[name] = json.load(stream)
    return found


def main(path: str, torch_wanted: str, *names: str) -> None:
    # This folder has modules of ours, which must not stand in for a package's.
    del sys.path[0]
    report: Dict[str, Any] = {"packages": installed(list(names)), "imported": False}
    report["git"] = from_git()

    def save() -> None:
        report.update(witness.observe())
        with open(path + ".new", "w") as stream:
            json.dump(report, stream)
        os.rename(path + ".new", path)

    save()
    if torch_wanted != "none":
        ask_torch(report, save)
    elif os.environ.get("CUDA_VISIBLE_DEVICES"):
        report["gpu_problem"] = driver_problem()
    for listed in report["git"].values():
        for module in listed["imports"]:
            report["importing"] = module
            save()
            importlib.import_module(module)
    report["importing"] = None
    save()


def ask_torch(report: Dict[str, Any], save: Callable[[], None]) -> None:
    import torch

    report["imported"] = True
    questions: List[Any] = [
        ("cuda", lambda torch: ".".join(torch.version.cuda.split(".")[:2])),
        ("nccl", nccl_version),
        ("cudnn", cudnn_version),
    ]
    if os.environ.get("CUDA_VISIBLE_DEVICES"):
        questions.append(("gpu_problem", gpu_problem))
    for key, question in questions:
        save()
        report[key] = answer(question, torch)


def answer(question: Callable[[Any], str], torch: Any) -> Optional[str]:
    """Return the answer to a question about torch, or None where this build has no such part."""
    try:
        return question(torch)
    except Exception:
        return None


if __name__ == "__main__":
    main(*sys.argv[1:])
