"""Define where layers appear in a container, and make their programs run from anywhere."""

import re
from pathlib import Path

PYTHON = "/cell/python"
# Our Python beside an image's own, which in a baked image is at PYTHON.
HELPER = "/cell/helper"
PACKAGES = "/cell/packages"
TOOLCHAIN = "/cell/toolchain"
CUDA = "/cell/cuda"
HARNESS = "/cell/harness"
TRACER = "/cell/py-spy"
SOURCE = "/cell/source"
TRIAL = "/cell/trial"

_SHEBANG = re.compile(
    # uv starts a script through sh when the interpreter's path is long or has a space.
    rb"#!/bin/sh\n'''exec' .*\n' '''|#!\S*/(?P<name>python|bash|sh)[\d.]*(?=\s)"
)


def free_shebangs(folder: Path) -> None:
    """Have the scripts in a folder find their interpreter on the PATH, wherever they were made."""
    for script in folder.glob("*"):
        if script.is_symlink() or not script.is_file():
            continue
        with script.open("rb") as stream:
            found = _SHEBANG.match(stream.read(4096))
        if found and not found[0].endswith(b"#!/bin/sh"):
            options, _, body = script.read_bytes()[found.end() :].partition(b"\n")
            start = b"#!/usr/bin/env " + (b"-S " if options.strip() else b"")
            mode = script.stat().st_mode
            script.unlink()
            script.write_bytes(start + (found["name"] or b"python") + options + b"\n" + body)
            script.chmod(mode)
