"""What it would cost to install the stacks that a search chooses between."""

import contextlib
from collections.abc import Sequence
from typing import Any

from torchmatrix import axes
from torchmatrix.analysis.bisect.cells import Cells
from torchmatrix.analysis.bisect.resolver import Resolver
from torchmatrix.analysis.search import Stack
from torchmatrix.util import cancellation
from torchmatrix.util.errors import HarnessError, UsageError

_CHEAP_BYTES = 50_000_000


class Pricing:
    """Estimates installs: by their bytes for the stacks that are priced, and otherwise roughly."""

    def __init__(self, resolver: Resolver, cells: Cells[Any]) -> None:
        self._resolver = resolver
        self._cells = cells
        self._priced: set[Stack] = set()

    def price(self, stacks: Sequence[Stack]) -> None:
        """Resolve those of the stacks that have a new torch, side by side.

        Only the releases of torch differ by enough bytes to repay a resolution.
        """
        with cancellation.ThreadPool(max(1, len(stacks))) as pool:
            list(pool.map(self._resolve, filter(self._cells.has_new_torch, stacks)))

    def seconds(self, stack: Stack, *, is_resolved: bool) -> float:
        """Estimate the seconds that it would now take to install a stack. This resolves nothing."""
        recipe = self._resolver.recipe(stack) if is_resolved or stack in self._priced else None
        return self._cells.seconds(stack, recipe)

    def is_small_step(self, good: Stack, bad: Stack) -> bool:
        """Return whether getting from good to bad takes only a small download and no build."""
        old, new = self._resolver.recipe(good), self._resolver.recipe(bad)
        if not (old and new) or old.environment != new.environment:
            return False
        # Each conda environment is a layer of its own, however little differs.
        if new.lock.conda and sum(file["size"] for file in new.interpreter) > 2 * _CHEAP_BYTES:
            return False
        if any(each.compiled and each not in old.checkouts for each in new.checkouts):
            return False
        # Between whole environments, many stacks have been spent before a package is bisected.
        most = _CHEAP_BYTES / (10 if axes.is_whole_environment(bad) else 1)
        return self._cells.wheel_bytes(old, new) < most

    def _resolve(self, stack: Stack) -> None:
        # Whatever goes wrong here comes up again, and is reported, if the stack is chosen.
        with contextlib.suppress(UsageError, HarnessError):
            self._resolver.job(stack)
            self._priced.add(stack)
