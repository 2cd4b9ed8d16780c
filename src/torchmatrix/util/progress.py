"""Define how long work reports its progress to its caller."""

import contextlib
from collections.abc import Callable, Iterator


class Progress:
    """A receiver of progress reports, which any thread may call. This base class ignores them."""

    def note(self, text: str) -> None:
        """Show a message that the user should see."""

    def status(self, text: str) -> None:
        """Report the latest step of work whose length is not known."""

    def expect(self, results: int) -> None:
        """Announce that this many more results are coming."""

    def finished(self, line: str) -> None:
        """Report one finished result. The line is empty if nothing had to run for it."""

    @contextlib.contextmanager
    def working(self, label: str, total: int = 0) -> Iterator[Callable[[int], None]]:
        """Show that work is under way during the block.

        Work with a `total` calls the yielded function with the amount that each step adds.
        """
        yield lambda _: None
