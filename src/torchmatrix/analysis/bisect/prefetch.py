"""Downloading the likely next stacks while one runs, and cancelling those that are not needed."""

import contextlib
import os
import threading
from collections.abc import Callable, Sequence

from torchmatrix.analysis.search import Stack
from torchmatrix.util import cancellation
from torchmatrix.util.errors import BuildFailed, Cancelled, Incompatible, TorchmatrixError

# What takes no longer than this to install is always worth fetching ahead.
_QUICK_SECONDS = 10.0
# Anything else is fetched on a guess only if this much of it can be done during one trial.
_LEAST_SHARE = 1 / 3


def is_worth_a_guess(setup_seconds: float, trial_seconds: float) -> bool:
    """Return whether to fetch a stack that is needed after only one of a trial's two outcomes.

    A short trial hides little of a large install, and a wrong guess wastes all that it fetched.
    """
    return setup_seconds <= _QUICK_SECONDS or trial_seconds >= setup_seconds * _LEAST_SHARE


class Prefetcher:
    """Fetches each stack in a thread of its own. Finished layers stay in the cache."""

    def __init__(self, fetch: Callable[[Stack], None]) -> None:
        self._fetch = fetch
        self._wanted: dict[Stack, threading.Event] = {}
        self._threads: list[threading.Thread] = []

    def has_begun(self, stack: Stack) -> bool:
        """Return whether the stack is being fetched, or has been."""
        return stack in self._wanted

    def keep_only(self, stacks: Sequence[Stack]) -> None:
        """Cancel the fetch of every stack but these."""
        for stack in self._wanted.keys() - set(stacks):
            self._wanted.pop(stack).set()

    def want(self, stacks: Sequence[Stack]) -> None:
        """Fetch these stacks, as far as there are spare cores, and cancel all others.

        Unpacking takes one core for each stack, and one is left for the running trial.
        """
        stacks = sorted(stacks, key=lambda stack: stack not in self._wanted)
        stacks = stacks[: max(1, len(os.sched_getaffinity(0)) - 1)]
        self.keep_only(stacks)
        for stack in stacks:
            if stack not in self._wanted:
                self._wanted[stack] = threading.Event()
                self._threads.append(cancellation.thread(self._work, stack, self._wanted[stack]))

    def close(self) -> None:
        """Cancel every fetch, and wait until its thread has ended."""
        self.keep_only([])
        for thread in self._threads:
            thread.join()

    def _work(self, stack: Stack, abandoned: threading.Event) -> None:
        cancellation.abandon_on(abandoned)
        # Whatever goes wrong here comes up again, and is reported, if the stack is really needed.
        with contextlib.suppress(Cancelled, TorchmatrixError, Incompatible, BuildFailed, OSError):
            self._fetch(stack)
