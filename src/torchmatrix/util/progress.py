"""What long work tells its caller on the way. This base class tells nobody."""

import contextlib
from collections.abc import Callable, Iterator


class Progress:
    """Called from any thread."""

    def note(self, text: str) -> None:
        """Something that the user should know."""

    def status(self, text: str) -> None:
        """The latest step of work whose length is not known."""

    def expect(self, results: int) -> None:
        """This many more results are coming."""

    def finished(self, line: str) -> None:
        """One result is in. The line is empty if nothing had to run for it."""

    @contextlib.contextmanager
    def working(self, label: str, total: int = 0) -> Iterator[Callable[[int], None]]:
        """Some work is under way. One with a `total` reports its steps to the function."""
        yield lambda _: None
