"""Write stand-ins for compilers and build programs, which show when the real ones are needed.

The host's compiler would link against the host's glibc, and most cells never need one.
"""

import shlex
from pathlib import Path

from torchmatrix.util import resources

ASKED = "compiler-was-asked-for"
# ctypes.util.find_library tries gcc with -Wl,-t, and does well without it.
_STUB = """#!/bin/sh
case "$*" in *-Wl,-t*) exit 127 ;; esac
: > {marker}
echo "$0: this cell has no compiler yet" >&2
exit 127
"""


def write_stubs(folder: Path, marker: str) -> None:
    """Put stand-ins in `folder` that create the file `marker` when they are called."""
    folder.mkdir(exist_ok=True)
    compilers = resources.data("layers")["toolchain"]["compilers"]
    for name in (*compilers, *resources.data("builds")["programs"]):
        (folder / name).write_text(_STUB.format(marker=shlex.quote(marker)))
        (folder / name).chmod(0o755)
