"""Define the error that every source raises when it needs the network and is offline."""

import os
import shlex
from collections.abc import Sequence
from contextvars import ContextVar

from torchmatrix.environments.settings import Settings
from torchmatrix.util.errors import HarnessError
from torchmatrix.util.text import without_credentials

# The command line sets this to its arguments, so that an error can name the matching `fetch`.
command_line: ContextVar[Sequence[str]] = ContextVar("command_line", default=())
_SAME_ARGUMENTS = ("run", "plan", "bisect", "upgrade", "fetch")


class NotFetched(HarnessError):
    """Something is needed offline and is not cached. It may still exist and work."""

    kind = "not-fetched"

    def __init__(self, what: str, *flags: str) -> None:
        online = "TORCHMATRIX_OFFLINE=0 " if os.environ.get("TORCHMATRIX_OFFLINE") else ""
        super().__init__(
            without_credentials(f"offline, and not fetched: {what}"),
            f"where there is a network, run: {online}{_fetch_command(flags)}",
        )


def need_network(settings: Settings, what: str) -> None:
    """Raise NotFetched if offline. Call this before using the network to get `what`."""
    if settings.offline:
        raise NotFetched(what)


def _fetch_command(flags: tuple[str, ...]) -> str:
    command, *words = command_line.get() or [""]
    if command not in _SAME_ARGUMENTS:
        return shlex.join(["torchmatrix", "fetch", *flags]) + " with the arguments of the run"
    end = words.index("--") if "--" in words else len(words)
    kept = [word for word in words[:end] if word not in ("--offline", "--json")]
    return without_credentials(shlex.join(["torchmatrix", "fetch", *flags, *kept, *words[end:]]))
