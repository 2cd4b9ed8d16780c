"""Share the machine's cores, memory and GPUs among trials."""

import contextlib
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from torchmatrix.util import cancellation
from torchmatrix.util.workspace import locked


@dataclass(eq=False)
class Slot:
    """A slot is the share of the machine that one trial or background task holds.

    `crowded` turns true if any other work of ours runs at any time while it is held.
    """

    cores: int
    memory: int
    alone: bool
    gpus: tuple[str, ...] = ()
    crowded: bool = False


class Scheduler:
    """The scheduler starts trials in the order in which they ask, as resources allow.

    On an idle machine a trial may start whatever it needs. With a folder of `locks`, GPUs are not
    shared with other runs that use that folder either.
    """

    def __init__(
        self, jobs: int, memory: int, gpus: tuple[str, ...], locks: Path | None = None
    ) -> None:
        self._locks = locks
        self._jobs = jobs
        self._memory = memory
        self._gpus = gpus
        self._changed = threading.Condition()
        self._waiting: list[Slot] = []
        self._running: list[Slot] = []

    def trial(
        self, memory: int, gpus: int, *, alone: bool
    ) -> contextlib.AbstractContextManager[Slot]:
        """Wait for a trial's turn, and hold its slot for the block. No GPU is in two slots."""
        return self._enter(Slot(1, memory, alone), gpus)

    def background(self) -> contextlib.AbstractContextManager[Slot]:
        """Hold a slot for work such as downloading.

        It takes no turn, but waits for a trial that must run alone.
        """
        return self._enter(Slot(0, 0, alone=False), 0)

    @contextlib.contextmanager
    def _enter(self, slot: Slot, gpus: int) -> Iterator[Slot]:
        with self._changed:
            self._waiting.append(slot)
            try:
                while not self._may_start(slot, gpus):
                    self._changed.wait(cancellation.POLL_SECONDS)
                    cancellation.check()
            finally:
                self._waiting.remove(slot)
                self._changed.notify_all()
            slot.gpus = self._free_gpus()[:gpus]
            self._running.append(slot)
            for each in self._running:
                each.crowded |= len(self._running) > 1
        try:
            with contextlib.ExitStack() as held:
                for gpu in sorted(slot.gpus) if self._locks else ():
                    # Before driver 470 the id of a MIG instance has slashes in it.
                    _wait_for(Path(self._locks or "", gpu.replace("/", "-")), held)
                yield slot
        finally:
            with self._changed:
                self._running.remove(slot)
                self._changed.notify_all()

    def _free_gpus(self) -> tuple[str, ...]:
        return tuple(gpu for gpu in self._gpus if all(gpu not in s.gpus for s in self._running))

    def _may_start(self, slot: Slot, gpus: int) -> bool:
        ahead = self._waiting[: self._waiting.index(slot)]
        if any(other.alone for other in (*self._running, *ahead)):
            return False
        if not slot.cores:
            return True
        if ahead or (slot.alone and self._running):
            return False
        cores = sum(other.cores for other in self._running)
        memory = sum(other.memory for other in self._running) + slot.memory
        fits = cores < self._jobs and memory <= self._memory and gpus <= len(self._free_gpus())
        return fits or not cores


def _wait_for(lock: Path, held: contextlib.ExitStack) -> None:
    while True:
        try:
            return held.enter_context(locked(lock, wait=False))
        except BlockingIOError:
            cancellation.sleep()
            cancellation.check()
