"""Turning Ctrl-C and its kin into one orderly unwinding."""

import signal
from types import FrameType

from torchmatrix.util import cancellation

EXIT_CODE = 130
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupted(BaseException):
    """Not KeyboardInterrupt, which typer would handle in its own way."""


def install() -> None:
    """For the main thread. Under nohup, a hang-up stays ignored."""
    for number in _SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _interrupt)


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    """Unwind once. Cleaning up takes a moment, and a second Ctrl-C must not cut it short."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    cancellation.cancel_everything()
    raise Interrupted
