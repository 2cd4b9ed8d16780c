"""Help Triton to find the driver's library.

Triton passes the folder where it finds libcuda to the linker. The host's folder also holds the
host's libc, which a module must not be linked against, and a container may have no `libcuda.so`.
So a trial gets a folder with only libcuda in it, which `incell/gpu_setup.py` fills.
"""

import shlex
from pathlib import Path

from torchmatrix.util.platforms import PLATFORM

# Triton 2.0 asks whereis, and 2.1 asks ldconfig. Later ones read TRITON_LIBCUDA_PATH.
_PROGRAMS = {
    "whereis": """#!/bin/sh
[ "$*" = libcuda.so ] || exec /usr/bin/whereis "$@"
echo libcuda.so: {library}
""",
    "ldconfig": """#!/bin/sh
[ "$*" = -p ] || exec /sbin/ldconfig "$@"
/sbin/ldconfig -p | grep -v 'libcuda[.]so'
printf '\\tlibcuda.so (libc6,{architecture}) => %s\\n' {library}
""",
}


def write_driver_folder(folder: Path, inside: str) -> None:
    """Make the folder, with the programs in its `bin`. The cell sees it at `inside`."""
    (folder / "bin").mkdir(parents=True)
    library = shlex.quote(f"{inside}/libcuda.so")
    for name, script in _PROGRAMS.items():
        program = folder / "bin" / name
        program.write_text(script.format(library=library, architecture=PLATFORM.title), "utf-8")
        program.chmod(0o755)
