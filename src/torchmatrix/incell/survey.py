"""Print what an image or a host has, importing nothing of it.

Usage: survey.py [PYTHON]. It runs itself again under that Python, else the one on the PATH.
"""

import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
from typing import Any, Dict, Optional

MARK = "torchmatrix-survey "


def read(path: str) -> str:
    try:
        with open(path, encoding="utf-8", errors="replace") as stream:
            return stream.read()
    except OSError:
        return ""


def packages() -> Dict[str, str]:
    """Return the version of each installed package.

    Of two with one name, the one that comes first on sys.path counts.
    """
    found: Dict[str, str] = {}
    for folder in filter(os.path.isdir, sys.path):
        for entry in sorted(os.listdir(folder)):
            if entry.endswith((".dist-info", ".egg-info")):
                path = os.path.join(folder, entry)
                text = read(path + "/METADATA") or read(path + "/PKG-INFO") or read(path)
                name, version = (
                    re.search(r"(?m)^%s: *(\S+)" % k, text) for k in ("Name", "Version")
                )
                if name and version:
                    found.setdefault(
                        re.sub(r"[-_.]+", "-", name.group(1)).lower(), version.group(1)
                    )
    return found


def this_python() -> Dict[str, Any]:
    del sys.path[0]
    installed = packages()
    spec = importlib.util.find_spec("torch")
    folder = (
        os.path.dirname(os.path.realpath(spec.origin))
        if spec and spec.has_location and spec.origin
        else None
    )
    source = read(folder + "/version.py") if folder else ""
    # A source or vendor build is known by what it says itself, not by its package's record.
    version = re.search(r"""(?m)^__version__\b.*= *['"]([^'"]+)""", source)
    cuda = re.search(r"""(?m)^cuda\b.*= *(?:['"](\d+\.\d+)|None)""", source)
    if version:
        installed["torch"] = version.group(1)
    elif not folder:
        installed.pop("torch", None)
    return {
        "real": os.path.realpath(sys.executable),
        "version": "%d.%d.%d" % sys.version_info[:3],
        "packages": installed,
        "torch": folder,
        "cuda": cuda and (cuda.group(1) or "cpu"),
    }


def other_python(named: Optional[str]) -> Optional[Dict[str, Any]]:
    """Describe the named Python, or else `python` or `python3`, preferring one that has torch."""
    found = []
    for name in [named] if named else ["python", "python3"]:
        executable = shutil.which(name)
        if executable:
            try:
                output = subprocess.check_output(
                    [executable, "-B", __file__, "--this"], timeout=120
                )
                facts = json.loads(output.decode(errors="replace").rpartition(MARK)[2])
            except (OSError, ValueError, subprocess.SubprocessError):
                continue
            found.append(dict(facts, executable=executable))
    return max(found, key=lambda python: bool(python["torch"])) if found else None


def has_libstdcxx() -> bool:
    folders = ("/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib", "/lib64")
    paths = (os.path.realpath(folder + "/libstdc++.so.6") for folder in folders)
    return any(os.path.exists(path) and not path.startswith("/cell/") for path in paths)


def system(python: Optional[str] = None) -> Dict[str, Any]:
    libc = re.search(r"(?m)(/.*)/libc(\.so\.6|-[\d.]+\.so)$", read("/proc/self/maps"))
    return {
        "glibc": str(os.confstr("CS_GNU_LIBC_VERSION")).split()[-1],
        "glibc_folder": libc.group(1) if libc else "/",
        "libstdcxx": has_libstdcxx(),
        "python": other_python(python),
        # As it was given: Python adds to os.environ.
        "env": [entry for entry in read("/proc/self/environ").split("\0") if entry],
    }


if __name__ == "__main__":
    print(MARK + json.dumps(this_python() if sys.argv[1:] == ["--this"] else system(*sys.argv[1:])))
