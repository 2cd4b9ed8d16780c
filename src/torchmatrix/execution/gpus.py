"""Find this host's GPUs and their driver."""

import collections
import itertools
import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from torchmatrix.util import commands
from torchmatrix.util.platforms import PLATFORM
from torchmatrix.util.text import one_line

_DRIVER_LIBRARY = re.compile(r"lib(cuda|cudadebugger|dxcore|nvidia-[\w-]+)\.so(\.[\d.]+)?")
# WSL2 keeps nvidia-smi here, which is not on the PATH under ssh, sudo or cron.
# Without persistence mode, it takes some seconds for each GPU.
SMI_SECONDS = 120.0
_WSL_DRIVER = "/usr/lib/wsl/lib"
_LISTED_UUID = re.compile(r"\(UUID: ([^)\s]+)\)")
_LISTED_PROFILE = re.compile(r"\s*MIG\s+(\S+)\s+Device")


@dataclass(frozen=True)
class Gpu:
    """This is one GPU or MIG instance that this process may use.

    `capability` is its compute capability, or None where the driver is too old to tell it.
    """

    uuid: str
    name: str
    capability: str | None = None

    @property
    def is_mig(self) -> bool:
        """Return whether this is a MIG instance, of which a trial can use only one."""
        return self.uuid.startswith("MIG-")


@dataclass(frozen=True)
class _Card:
    """A card is a physical GPU. It offers CUDA itself or, in MIG mode, only its instances."""

    index: str
    uuid: str
    devices: tuple[Gpu, ...]


def discover() -> tuple[tuple[Gpu, ...], str | None]:
    """Return the GPUs that this process may use, and the driver's version.

    They are in the order of CUDA_VISIBLE_DEVICES. Where that is not set, the model that can test
    the most comes first.
    """
    cards, driver = _read_cards()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None:
        return _best_first([gpu for card in cards for gpu in card.devices]), driver
    named = (_named(entry.strip(), cards) for entry in visible.split(","))
    # As in CUDA, the list ends at the first entry that names no GPU.
    allowed = itertools.chain.from_iterable(itertools.takewhile(bool, named))
    return tuple(dict.fromkeys(allowed)), driver


def driver_problem() -> str | None:
    """Return what nvidia-smi says, if it is there and fails."""
    finished = _ask(smi, "-L") if (smi := _find_smi()) else None
    if not finished or not finished.code:
        return None
    return f"nvidia-smi fails: {one_line(finished.out + finished.err, 120)}"


def why_none_is_usable() -> str | None:
    """Explain why `discover` finds nothing although nvidia-smi lists GPUs."""
    cards, _ = _read_cards()
    if not cards:
        return None
    empty = [card.index for card in cards if not card.devices]
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is None or visible.partition(",")[0].strip() in empty:
        return f"GPU {', '.join(empty)} is in MIG mode and has no instance that may be used"
    return f"CUDA_VISIBLE_DEVICES={visible!r} allows none of the GPUs that nvidia-smi shows"


def _find_smi() -> str | None:
    return shutil.which("nvidia-smi") or shutil.which("nvidia-smi", path=_WSL_DRIVER)


def _read_cards() -> tuple[list[_Card], str | None]:
    if not (smi := _find_smi()):
        return [], None
    # A GPU that has fallen off the bus is listed with an error in place of its UUID.
    rows = [r for r in _query(smi, "index,uuid,driver_version,name") if r[1].startswith("GPU-")]
    if not rows:
        return [], None
    # These are asked one by one, since an old driver refuses a query with any field that it lacks.
    capabilities = {
        uuid: text for uuid, text in _query(smi, "uuid,compute_cap") if re.match(r"\d+\.\d$", text)
    }
    in_mig_mode = {
        uuid for uuid, mode in _query(smi, "uuid,mig.mode.current") if mode.startswith("Enabled")
    }
    instances = _mig_instances(smi) if in_mig_mode else {}
    cards = []
    for index, uuid, _, model in rows:
        names = {uuid: model}
        if uuid in in_mig_mode:
            names = {mig: f"{model} MIG {profile}" for mig, profile in instances.get(uuid, ())}
        devices = tuple(Gpu(each, name, capabilities.get(uuid)) for each, name in names.items())
        cards.append(_Card(index, uuid, devices))
    return cards, rows[0][2]


def _ask(smi: str, *arguments: str) -> commands.Finished:
    """Run nvidia-smi. It can wait for ever on a broken GPU, and that must not pass for no GPU."""
    return commands.run([smi, *arguments], timeout=SMI_SECONDS)


def _query(smi: str, fields: str) -> list[list[str]]:
    output = _ask(smi, f"--query-gpu={fields}", "--format=csv,noheader").out
    commas = fields.count(",")
    return [row for line in output.splitlines() if len(row := line.split(", ", commas)) > commas]


def _mig_instances(smi: str) -> dict[str, list[tuple[str, str]]]:
    """Return the UUID and profile of each instance, by the UUID of its GPU. No query has them."""
    instances = collections.defaultdict(list)
    parent = ""
    for line in _ask(smi, "-L").out.splitlines():
        uuid, profile = _LISTED_UUID.search(line), _LISTED_PROFILE.match(line)
        if uuid and profile:
            instances[parent].append((uuid[1], profile[1]))
        elif uuid:
            parent = uuid[1]
    return instances


def _named(entry: str, cards: Sequence[_Card]) -> tuple[Gpu, ...]:
    """Return what an index, a UUID or the start of one UUID stands for."""
    if entry.startswith("MIG-"):
        instances = [gpu for card in cards for gpu in card.devices if gpu.uuid.startswith(entry)]
        exact = tuple(gpu for gpu in instances if gpu.uuid == entry)
        return exact or (tuple(instances) if len(instances) == 1 else ())
    by_uuid = entry.startswith("GPU-")
    found = [c for c in cards if (c.uuid.startswith(entry) if by_uuid else c.index == entry)]
    return found[0].devices if len(found) == 1 else ()


def _best_first(gpus: Sequence[Gpu]) -> tuple[Gpu, ...]:
    """Put whole GPUs before MIG instances, then the commonest model first, then the newest."""
    counts = collections.Counter(gpu.name for gpu in gpus)
    return tuple(sorted(gpus, key=lambda g: (g.is_mig, -counts[g.name], -float(g.capability or 0))))


def link_driver(folder: Path) -> bool:
    """Put links to the driver's libraries and to nvidia-smi in a folder, if there is a driver.

    Another glibc's loader does not search this host's library folders.
    """
    if not (smi := _find_smi()):
        return False
    (folder / "nvidia-smi").symlink_to(smi)
    searched = filter(None, os.environ.get("LD_LIBRARY_PATH", "").split(os.pathsep))
    paths = [path for name in searched for path in Path(name).glob("lib*.so*")]
    if ldconfig := shutil.which("ldconfig", path="/sbin:/usr/sbin:/usr/bin"):
        listed = commands.run([ldconfig, "-p"]).out
        paths += map(Path, re.findall(rf"{PLATFORM.title}.* => (.*)", listed))
    for path in paths:
        real = _DRIVER_LIBRARY.fullmatch(path.name) and "stubs" not in path.parts
        if real and not (folder / path.name).is_symlink():
            (folder / path.name).symlink_to(path.absolute())
    return True
