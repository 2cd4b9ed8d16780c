"""The axes that limit a trial's memory."""

from collections.abc import Sequence
from typing import Any, ClassVar

from torchmatrix.axes.base import Axis, in_between
from torchmatrix.axes.lookups import SearchSpace
from torchmatrix.axes.words import NONE
from torchmatrix.util.errors import UsageError
from torchmatrix.util.units import MIB, exact_size, parse_size

_SIZES_IN_A_DOUBLING = 16


class Size(Axis):
    """An axis whose values are numbers of bytes, such as 512M."""

    smallest: ClassVar[int] = MIB

    def parse(self, spelled: str) -> str:
        size = parse_size(spelled, self.name)
        if size < self.smallest:
            raise UsageError(
                f"{self.name}={spelled} is below the least that works, {exact_size(self.smallest)}",
                "a number with no unit counts bytes; write it like 512M or 2G",
            )
        return exact_size(size)

    def between(self, good: str, bad: str, space: SearchSpace) -> Sequence[str]:
        top = space.memory() if NONE in (good, bad) else max(_bytes(good), _bytes(bad))
        return in_between(good, bad, space.listed_values() or _round_sizes(top), _bytes)

    def sort_key(self, value: str) -> Any:
        try:
            return parse_size(value, self.name)
        except UsageError:
            raise ValueError(f"{value!r} is not a size") from None


class Memory(Size):
    """`memory` limits all the processes of a trial together."""

    smallest = 16 * MIB
    default = NONE
    is_optional = True

    def parse(self, spelled: str) -> str:
        return NONE if spelled.strip().lower() in (NONE, "unlimited") else super().parse(spelled)


class SharedMemory(Size):
    """`shm` is the size of /dev/shm."""

    default = "1G"


def _bytes(value: str) -> float:
    return float("inf") if value == NONE else parse_size(value, "size")


def _round_sizes(top: float) -> list[str]:
    """Return round sizes below `top`, at most 6% apart."""
    sizes, size = [], MIB
    while size < top:
        sizes.append(exact_size(size))
        size += max(MIB, (1 << (size.bit_length() - 1)) // _SIZES_IN_A_DOUBLING)
    return sizes
