"""Word what a list asks for in vain, and why a list is refused."""

import contextlib
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from torchmatrix.model.package_list import Listed
from torchmatrix.model.results import NotHonoured
from torchmatrix.util.errors import UsageError
from torchmatrix.util.platforms import PLATFORM
from torchmatrix.util.text import one_line, without_credentials

T = TypeVar("T")


class Unreadable(Exception):
    """One entry of a list cannot be honoured, for the reason that the message gives."""


def left_out(what: str, why: str, limits_verdict: bool = True) -> NotHonoured:
    """Return the record of an entry that was left out, without the passwords in its addresses."""
    what, why = (one_line(without_credentials(text)) for text in (what, why))
    return NotHonoured(what, why, limits_verdict)


@contextlib.contextmanager
def noting(unread: list[NotHonoured], what: str) -> Iterator[None]:
    """Add an entry to `unread` if the block finds that it cannot be honoured."""
    try:
        yield
    except Unreadable as error:
        unread.append(left_out(what, str(error)))


def other_platform(name: str, platform: str) -> UsageError:
    """Return the error for a list that was made for another platform."""
    ours = f"{PLATFORM.system} {PLATFORM.title}"
    return UsageError(
        f"{name} is for another platform ({one_line(platform, 120)}), and cells run {ours}",
        f"make it again for {ours}, or give a list of names and versions alone",
    )


@contextlib.contextmanager
def reading(name: str, kind: str) -> Iterator[None]:
    """Raise UsageError if the block finds that a file lacks the structure of its kind."""
    try:
        yield
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise UsageError(
            f"{name} is not a valid {kind}: {one_line(without_credentials(cause), 200)}",
            "look for an unfinished merge or edit, or have its tool write it again",
        ) from None


def readable(read: Callable[[T], Listed], entries: Iterable[T]) -> tuple[Listed, ...]:
    """Return the packages of those entries that can be read, for entries that nobody asked for."""
    packages = []
    for entry in entries:
        with contextlib.suppress(Unreadable):
            packages.append(read(entry))
    return tuple(packages)
