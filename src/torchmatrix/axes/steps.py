"""The numbers between two values of an axis, without making a list of them all."""

import contextlib
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, overload

_MOST_STEPS = 1 << 62


class Steps(Sequence[str]):
    """Every number from one to another, in steps of the last decimal place that either has."""

    def __init__(self, first: str, last: str) -> None:
        self._ends = (first, last)
        self._place = min(0, *(int(Decimal(end).as_tuple().exponent) for end in self._ends))
        start, end = (int(Decimal(end).scaleb(-self._place)) for end in self._ends)
        step = 1 if end > start else -1
        self._units = range(start, end + step, step)
        if not 0 < abs(end - start) < _MOST_STEPS:
            raise ValueError("no usable steps")

    def __len__(self) -> int:
        return len(self._units)

    @overload
    def __getitem__(self, position: int) -> str: ...
    @overload
    def __getitem__(self, position: slice) -> list[str]: ...
    def __getitem__(self, position: int | slice) -> str | list[str]:
        if isinstance(position, slice):
            return [self[each] for each in range(len(self))[position]]
        ends = dict(zip((self._units[0], self._units[-1]), self._ends, strict=True))
        units = self._units[position]
        return ends.get(units) or f"{Decimal(units).scaleb(self._place):f}"

    def index(self, value: Any, start: int = 0, stop: int | None = None) -> int:
        with contextlib.suppress(ArithmeticError):
            position = self._units.index(int(Decimal(value).scaleb(-self._place)))
            if self[position] == value:
                return position
        raise ValueError(f"{value!r} is not one of the steps")

    def __contains__(self, value: object) -> bool:
        with contextlib.suppress(ValueError):
            return self.index(value) >= 0
        return False
