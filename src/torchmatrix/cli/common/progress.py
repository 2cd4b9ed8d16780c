"""The two ways to show progress: plain lines, and bars on a terminal."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Self

from torchmatrix.store.privacy import without_secrets
from torchmatrix.util.progress import Progress
from torchmatrix.util.text import one_line


class Lines(Progress):
    """A display of progress that prints one line for each event, for logs and pipes."""

    def __init__(self) -> None:
        self._mutex = threading.RLock()
        self._done = self._total = 0

    def note(self, text: str) -> None:
        with self._mutex:
            print(one_line(without_secrets(text), 1000), file=sys.stderr, flush=True)

    def status(self, text: str) -> None:
        self.note(text)

    def expect(self, results: int) -> None:
        self._total += results

    def finished(self, line: str) -> None:
        with self._mutex:
            self._done += 1
            if line:
                self.note(f"[{self._done}/{self._total}] {line}")

    @contextlib.contextmanager
    def working(self, label: str, total: int = 0) -> Iterator[Callable[[int], None]]:
        self.note(label)
        yield lambda _: None


class Bars(Progress):
    """A display of progress with a bar for the results and one for each download.

    The bars are gone by the time that the table appears.
    """

    def __init__(self) -> None:
        from rich import progress
        from rich.console import Console

        self._bars = progress.Progress(
            progress.SpinnerColumn(),
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(20),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        self._results = self._bars.add_task("results", total=None, visible=False)
        self._total = 0

    def __enter__(self) -> Self:
        self._bars.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bars.stop()

    def note(self, text: str) -> None:
        line = one_line(without_secrets(text), 1000)
        self._bars.console.print(line, markup=False, highlight=False, emoji=False)

    def status(self, text: str) -> None:
        self._bars.update(self._results, description=one_line(text, 70), visible=True)

    def expect(self, results: int) -> None:
        self._total += results
        self._bars.update(self._results, total=self._total, visible=True)

    def finished(self, line: str) -> None:
        self._bars.update(self._results, advance=1, description=one_line(line, 60) or "results")

    @contextlib.contextmanager
    def working(self, label: str, total: int = 0) -> Iterator[Callable[[int], None]]:
        task = self._bars.add_task(one_line(label, 70), total=total or None)
        try:
            yield lambda step: self._bars.advance(task, step)
        finally:
            self._bars.remove_task(task)
