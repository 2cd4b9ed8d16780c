"""Find where a failure surfaced: in which test, on which of the user's lines, and what raised."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from torchmatrix.util.text import one_line, printable

COMPILED_CODE = "(compiled code)"
_RANK = re.compile(r"(?:\[(?:rank ?|default)(\d{1,9})\]: ?)+")
_OPENING = "Traceback (most recent call last)"
_FRAME = re.compile(r'[ |]+File "(?P<file>.+)", line (?P<line>\d+), in (?P<function>.+)')
_PYTEST_FRAME = re.compile(r"(?P<file>\S+\.py):(?P<line>\d+):(?: in (?P<function>\S+)| \w+)?")
_TEST_HEADING = re.compile(r"_+ (?!_ )(.+) _+|(?:FAIL|ERROR): (\w+) \([\w.]+\).*")
_EXCEPTION = re.compile(r"(?:\w+\.)*([A-Za-z_]\w*)(?::|$)")
_LIBRARY_FOLDER = re.compile(r".*/(?:site-packages|dist-packages|python3\.\d+)/")
_LONGEST_LINE, _COMPARED_CHARACTERS, _MOST_LINES_KEPT = 2000, 80, 20


@dataclass(frozen=True)
class Site:
    """A site says where a failure surfaced. Each part is None where the log does not say.

    `place` has the user's own lines in the traceback, outermost first. `raised_in` is the library
    function that raised. It is COMPILED_CODE if that left no frame, and None if the user's own
    code raised.
    """

    exception: str | None = None
    test: str | None = None
    place: str | None = None
    raised_in: str | None = None


@dataclass
class _Traceback:
    test: str | None
    frames: list[re.Match[str]] = field(default_factory=list)
    messages: list[str] = field(default_factory=list)
    # The source line of the innermost frame.
    source: str = ""
    # Processes that print at once with no rank before their lines mix up their frames.
    interleaved: bool = False


def find_site(log: Iterable[str], root: str, is_own_file: Callable[[str], bool]) -> Site:
    """Find the site in the last traceback that ends in `root`, or else in the last of all."""
    start = root[:_COMPARED_CHARACTERS]
    matching = last = None
    for last in _tracebacks(log):
        if any(start in message for message in last.messages):
            matching = last
    chosen = matching or last
    if chosen is None or chosen.interleaved:
        return Site()
    own = [
        frame
        for depth, frame in enumerate(chosen.frames)
        # The code of `python -c` is the outermost "<string>". Deeper ones are generated code.
        if (depth == 0 if frame["file"] == "<string>" else is_own_file(frame["file"]))
    ]
    lines = dict.fromkeys(f"{PurePosixPath(f['file']).name}:{f['line']}" for f in own)
    named = _EXCEPTION.match(chosen.messages[0]) if chosen.messages else None
    if chosen.frames[-1] not in own:
        raised_in = _library_function(chosen.frames[-1])
    elif chosen.source and not re.search(r"\b(raise|assert)\b", chosen.source):
        raised_in = COMPILED_CODE
    else:
        raised_in = None
    return Site(named[1] if named else None, chosen.test, " > ".join(lines) or None, raised_in)


def _library_function(frame: re.Match[str]) -> str | None:
    """Name a frame's function in the same way on every Python and in every runtime."""
    return frame["function"] and f"{_LIBRARY_FOLDER.sub('', frame['file'])}:{frame['function']}"


def _tracebacks(log: Iterable[str]) -> Iterable[_Traceback]:
    """Yield Python's own tracebacks, following each rank by itself, and pytest's reports."""
    unfinished: dict[str | None, _Traceback] = {}
    strays = 0
    report: _Traceback | None = None
    for raw in log:
        line = printable(raw[:_LONGEST_LINE]).rstrip()
        rank = None
        if prefix := _RANK.match(line):
            rank, line = prefix[1], line[prefix.end() :]
        if heading := _TEST_HEADING.fullmatch(line):
            yield from [report] if report and report.frames else []
            report = _Traceback(heading[1] or heading[2])
        elif _OPENING in line:
            mixed = rank in unfinished or line.count(_OPENING) > 1
            strays += mixed
            unfinished[rank] = _Traceback(report.test if report else None, interleaved=mixed)
        elif traceback := unfinished.get(rank):
            if frame := _FRAME.fullmatch(line):
                traceback.frames.append(frame)
                traceback.source = ""
            elif line[:1].isspace():
                traceback.source = traceback.source or line.strip()
            elif line:
                traceback.messages.append(one_line(line))
                yield from [traceback] if traceback.frames or traceback.interleaved else []
                if strays and traceback.interleaved:
                    strays -= 1
                else:
                    del unfinished[rank]
        elif report and (frame := _PYTEST_FRAME.fullmatch(line)):
            report.frames.append(frame)
        elif report and line.startswith("E ") and len(report.messages) < _MOST_LINES_KEPT:
            report.messages.append(one_line(line[1:]))
    yield from [report] if report and report.frames else []
