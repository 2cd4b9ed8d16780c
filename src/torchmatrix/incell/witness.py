"""Imported by every Python process of a trial: at exit, it notes what that process had loaded.

It imports nothing that the workload has not, so that it cannot change what is being tested.
"""

import atexit
import os
import sys

WATCHED = ("libc.so", "libc-2", "libm.so", "libm-2", "libpthread", "libcudnn.so", "libnccl.so")


def mapped_libraries() -> "list[str]":
    with open("/proc/self/maps", "rb") as maps:
        paths = {os.fsdecode(line.split(None, 5)[-1].rstrip(b"\n")) for line in maps}
    return sorted(path for path in paths if os.path.basename(path).startswith(WATCHED))


def observe() -> "dict[str, object]":
    modules = {}
    for name, module in list(sys.modules.items()):
        if "." not in name and isinstance(module, type(sys)):
            # Not getattr: that would make a lazy module load.
            path = object.__getattribute__(module, "__dict__").get("__file__")
            if isinstance(path, str):
                modules[name] = os.path.realpath(path)
    torch = sys.modules.get("torch") if "torch" in modules else None
    version = getattr(torch, "__version__", None)
    return {
        "python": "%d.%d.%d" % sys.version_info[:3],
        "glibc": str(os.confstr("CS_GNU_LIBC_VERSION")).split()[-1],
        "torch": None if version is None else str(version),
        "used_cuda": getattr(sys.modules.get("torch.cuda"), "_initialized", False) is True,
        "modules": modules,
        "libraries": mapped_libraries(),
    }


def testify(folder: str) -> None:
    try:
        text = ascii(observe())
        with open(os.path.join(folder, "witness-%d" % os.getpid()), "w") as note:
            note.write(text)
    except Exception:
        # A workload that has used up its memory or its files must still fail in its own words.
        return


def answer_at_timeout(folder: str) -> None:
    """For where tracing is not allowed. A trial has faulthandler loaded from the start."""
    try:
        stacks = os.open(
            os.path.join(folder, "stacks"), os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600
        )
        sys.modules["faulthandler"].register(sys.modules["_signal"].SIGRTMIN + 11, stacks)
    except (KeyError, OSError):
        return


if "TORCHMATRIX_WITNESS" in os.environ:
    answer_at_timeout(os.environ["TORCHMATRIX_WITNESS"])
    atexit.register(testify, os.environ["TORCHMATRIX_WITNESS"])
