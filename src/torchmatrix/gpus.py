"""This host's GPUs and their driver."""

import itertools
import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from torchmatrix import commands
from torchmatrix.text import one_line

_DRIVER_LIBRARY = re.compile(r"lib(cuda|cudadebugger|dxcore|nvidia-[\w-]+)\.so(\.[\d.]+)?")


@dataclass(frozen=True)
class Gpu:
    """One GPU that this process may use. An old driver does not tell its capability."""

    uuid: str
    name: str
    capability: str | None = None


def discover() -> tuple[tuple[Gpu, ...], str | None]:
    """Those that CUDA_VISIBLE_DEVICES allows, in its order, and the driver's version."""
    if not shutil.which("nvidia-smi"):
        return (), None
    rows = _query("index,uuid,driver_version,name")
    driver = rows[0][2] if rows else None
    if (visible := os.environ.get("CUDA_VISIBLE_DEVICES")) is not None:
        named = (_named(name.strip(), rows) for name in visible.split(","))
        # As in CUDA, the list ends at the first entry that is no GPU.
        rows = list({row[1]: row for row in itertools.takewhile(bool, named)}.values())
    capabilities = _query("uuid,compute_cap") if rows else []
    known = {uuid: text for uuid, text in capabilities if re.fullmatch(r"\d+\.\d", text)}
    return tuple(Gpu(row[1], row[3], known.get(row[1])) for row in rows), driver


def driver_problem() -> str | None:
    """What nvidia-smi says, if it is there and fails."""
    finished = commands.run(["nvidia-smi", "-L"]) if shutil.which("nvidia-smi") else None
    if not finished or not finished.code:
        return None
    return f"nvidia-smi fails: {one_line(finished.out + finished.err, 120)}"


def _query(fields: str) -> list[list[str]]:
    output = commands.run(["nvidia-smi", f"--query-gpu={fields}", "--format=csv,noheader"]).out
    commas = fields.count(",")
    return [row for line in output.splitlines() if len(row := line.split(", ", commas)) > commas]


def _named(name: str, rows: list[list[str]]) -> list[str]:
    found = [r for r in rows if r[0] == name or (name.startswith("GPU-") and r[1].startswith(name))]
    return found[0] if len(found) == 1 else []


def link_driver(folder: Path) -> bool:
    """Put links to the driver's libraries and to nvidia-smi in a folder, if there is a driver.

    Another glibc's loader does not search this host's library folders.
    """
    if not (smi := shutil.which("nvidia-smi")):
        return False
    (folder / "nvidia-smi").symlink_to(smi)
    searched = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    paths = [path for name in searched for path in Path(name).glob("lib*.so*")]
    if ldconfig := shutil.which("ldconfig", path="/sbin:/usr/sbin:/usr/bin"):
        paths += map(Path, re.findall(r"x86-64.* => (.*)", commands.run([ldconfig, "-p"]).out))
    for path in paths:
        real = _DRIVER_LIBRARY.fullmatch(path.name) and "stubs" not in path.parts
        if real and not (folder / path.name).is_symlink():
            (folder / path.name).symlink_to(path.absolute())
    return True
