"""The facts that were found about an environment, and how conflicting ones are weighed."""

import enum
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torchmatrix.util.json_format import FORMAT

# With how many parts each is given. The others stay as they are spelled.
PARTS = {"python": 2, "cuda": 2, "cudnn": 3, "nccl": 3, "glibc": 2}
COMPONENTS = ("torch", "python", "cuda", "cudnn", "nccl", "apex", "numpy", "glibc", "driver")
_VARIANT = re.compile(r"\+(cu\d+|cpu|rocm|xpu).*")


class Weight(enum.IntEnum):
    """How reliable a fact is. A heavier fact overrules a lighter one.

    `BESIDE` is for something that is installed beside torch, and alone it establishes nothing.
    """

    BESIDE = 0
    IMPLIED = 1
    PROSE = 2
    CONDA = 3
    LISTED = 4
    LOADED = 5


@dataclass(frozen=True)
class Fact:
    """One mention of a component's version. `source` says in words where it was found."""

    component: str
    spelled: str
    source: str
    weight: Weight

    @property
    def value(self) -> str:
        """Return the version in the form that a stack uses, such as 3.11 for Python 3.11.9."""
        if self.component == "torch":
            return _VARIANT.sub("", self.spelled)
        return ".".join(self.spelled.split(".")[: PARTS.get(self.component)])


@dataclass(frozen=True)
class Captured:
    """The description of one environment, which is the content of a stack file.

    `bundled` are the components that came with torch's build and cannot be chosen separately.
    With `whole`, all the `packages` are installed. Otherwise they only pin what a cell needs.
    """

    stack: Mapping[str, str]
    sources: Mapping[str, str] = field(default_factory=dict)
    packages: Mapping[str, str] = field(default_factory=dict)
    bundled: Sequence[str] = ()
    gpus: Sequence[str] = ()
    notes: Sequence[str] = ()
    whole: bool = False

    def to_json(self) -> dict[str, Any]:
        """Return what `capture --json` prints, which can be used as a stack file too."""
        return {"format": FORMAT, **vars(self)}

    to_dict = to_json


def weigh(facts: Iterable[Fact]) -> tuple[dict[str, Fact], list[str]]:
    """Return the fact that decides each component, and a note on each contradiction."""
    known = list(facts)
    decided, notes = {}, []
    for component in COMPONENTS:
        mine = [fact for fact in known if fact.component == component]
        mine.sort(key=lambda fact: (-fact.weight, -len(fact.value)))
        if not mine or mine[0].weight is Weight.BESIDE:
            continue
        best = mine[0]
        others = {f.value: f for f in reversed(mine) if not _agree(f.value, best.value)}
        said = "; ".join(f"{f.value} by {f.source}" for f in list(others.values())[:4])
        if any(fact.weight == best.weight for fact in others.values()):
            notes.append(
                f"{component} is left unknown: it is {best.value} by {best.source}; {said}."
            )
            continue
        decided[component] = best
        if others:
            notes.append(f"{component} is {best.value} by {best.source}, but {said}.")
    return decided, notes


def _agree(one: str, other: str) -> bool:
    """Return whether two versions can describe the same thing.

    8.9 agrees with 8.9.2, and Apex's commit agrees with the 0.1 that every Apex calls itself.
    """
    short, long = sorted((one, other), key=len)
    return f"{long}.".startswith(f"{short}.") or long.startswith(f"{short}+") or short == "0.1"


def cudnn_of_number(number: int) -> str:
    """Convert cuDNN's version number to a dotted version, such as 7602 to 7.6.2.

    From version 9 on, the major counts 10,000 and not 1,000.
    """
    major, rest = divmod(number, 10000 if number >= 90000 else 1000)
    return f"{major}.{rest // 100}.{rest % 100}"
