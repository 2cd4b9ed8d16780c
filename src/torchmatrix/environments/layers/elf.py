"""Change which libraries a binary loads."""

import shutil
from pathlib import Path

from torchmatrix.util import commands
from torchmatrix.util.errors import HarnessError


def find_patchelf() -> str:
    """Return the patchelf that was installed with this package, even if it is not on the PATH."""
    found = commands.installed("patchelf")
    if not found:
        raise HarnessError("patchelf is missing", "pip install patchelf")
    return found


def keep_private(prefix: Path, soname: str) -> None:
    """Rename a prefix's library for its own binaries, so that all others get the system's."""
    stem, _, version = soname.partition(".so")
    private = prefix / "lib" / f"{stem}-private.so{version}"
    shutil.copy(prefix / "lib" / soname, private)
    for path in prefix.glob(f"lib/{stem}.so*"):
        path.unlink()
    commands.check([find_patchelf(), "--set-soname", private.name, private], f"rename {soname}")
    for path in (*prefix.glob("bin/*"), *prefix.glob("lib/**/*.so*")):
        content = path.read_bytes() if path.is_file() and not path.is_symlink() else b""
        if content.startswith(b"\x7fELF") and soname.encode() in content and path != private:
            change = ["--replace-needed", soname, private.name]
            commands.check([find_patchelf(), *change, path], f"patch {path.name}")
