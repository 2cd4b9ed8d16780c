"""Report how far a build has come, by following its log while it is written."""

import contextlib
import re
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

_SECONDS_BETWEEN_LOOKS = 1.0
# setuptools announces each extension, ninja counts files, and CMake's makefiles give a percentage.
_EXTENSION = re.compile(r"building '(.+)' extension")
_FILES = re.compile(r"\[(\d+)/(\d+)\] ")
_PERCENTAGE = re.compile(r"\[ *(\d+%)\] ")


def latest_step(lines: Iterable[str]) -> str:
    """Describe the last step that a build's log shows, or return "" if it shows none yet."""
    extension = done = ""
    for line in lines:
        if found := _EXTENSION.match(line):
            extension, done = found[1], ""
        elif found := _FILES.match(line):
            done = f"{found[1]} of {found[2]} files"
        elif found := _PERCENTAGE.match(line):
            done = found[1]
    return ", ".join(filter(None, [extension, done]))


@contextlib.contextmanager
def following(log: Path, report: Callable[[str], None]) -> Iterator[None]:
    """Call `report` with each new step in the log, from a thread, until the block ends."""
    ended = threading.Event()

    def follow() -> None:
        reported = ""
        while not ended.wait(_SECONDS_BETWEEN_LOOKS):
            # The log does not exist until the cell has started.
            with (
                contextlib.suppress(OSError),
                log.open(encoding="utf-8", errors="replace") as lines,
            ):
                if (step := latest_step(lines)) != reported:
                    report(reported := step)

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
