"""Turn SIGINT, SIGTERM and SIGHUP into one exception, so that the program cleans up in order."""

import signal
from types import FrameType

from torchmatrix.util import cancellation

EXIT_CODE = 130
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Interrupted(BaseException):
    """A signal has stopped the program.

    This is not a KeyboardInterrupt, which typer would handle in its own way.
    """


def install() -> None:
    """Install the signal handlers, from the main thread. Under nohup, SIGHUP stays ignored."""
    for number in _SIGNALS:
        if number != signal.SIGHUP or signal.getsignal(number) is not signal.SIG_IGN:
            signal.signal(number, _interrupt)


def _interrupt(_number: int, _frame: FrameType | None) -> None:
    """Raise Interrupted and ignore later signals, so that a second Ctrl-C cannot stop cleanup."""
    for number in _SIGNALS:
        signal.signal(number, signal.SIG_IGN)
    cancellation.cancel_everything()
    raise Interrupted
