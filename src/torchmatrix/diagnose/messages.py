"""Rejoin the message of an exception that goes on in the next lines."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

from torchmatrix.diagnose.advice import needs_nearby_lines
from torchmatrix.diagnose.matching import ErrorLine, find_error
from torchmatrix.diagnose.prefixes import without_prefix
from torchmatrix.diagnose.rules import CAUSE, RAISED, REWORDED, SYMPTOM, WARNED, Rule, phrases
from torchmatrix.diagnose.statements import Statement

# After these words, transformers and ComfyUI give the message of an exception without its class.
_ANNOUNCEMENT = re.compile(
    r"Failed to import [\w.]+ because of the following error[^:]*:"
    r"|Error occurred when executing [^:]{1,80}:|Exception during processing ?!!!"
    r"|Exception Message:\*\*"
)
_CLASSES = {"has no attribute": "AttributeError", "unexpected keyword": "TypeError"}
# torch lists the signatures that a call could have had, each with why it did not fit.
_SIGNATURE = re.compile(r"\* \(|didn't match because")
# Hydra gives the exception of a call on the next line, as its repr.
_HYDRA = re.compile(r"(?:Error in call to target|Error instantiating|Error locating target) '.*:$")
_REPR = re.compile(r"""(?P<name>[A-Z]\w*)\((?:(["'])(?P<text>.*)\2,?|(?P<arguments>.*))\)""")
# torch.load blames weights_only for whatever goes wrong while it reads.
_WRAPPED = re.compile(r"WeightsUnpickler error:\s+(.+)")
# An exception that gives its reason ranks just after a warning, which may say how that came about.
_GIVES_REASON = WARNED + 0.1
_MOST_LINES = 60


class LongMessages:
    """This keeps the lines around an error with it, if its advice depends on them."""

    def __init__(self) -> None:
        # The first and the latest error of each kind whose message is being read, and how many
        # lines each has so far.
        self.unfinished: dict[tuple[str, bool], tuple[ErrorLine, int]] = {}

    def begin(self, error: ErrorLine, text: str, above: Iterable[str]) -> None:
        """Start the message of an error with the whole text of its own line."""
        kind = error.diagnosis.kind
        if needs_nearby_lines(kind, error.diagnosis.root):
            error.diagnosis = replace(error.diagnosis, message=text, above="\n".join(above))
            self.unfinished[kind, (kind, False) in self.unfinished] = (error, 1)

    def add(self, raw: str) -> None:
        """Add a line to the messages of its rank. Another traceback ends them."""
        line = without_prefix(raw)
        text = line.text.strip()
        for key, (error, lines) in list(self.unfinished.items()):
            self.unfinished[key] = (error, lines + 1)
            is_own = line.rank in (None, error.diagnosis.rank)
            if lines >= _MOST_LINES or (is_own and "Traceback (most recent" in text):
                del self.unfinished[key]
            elif is_own and text:
                message = f"{error.diagnosis.message}\n{text}"
                error.diagnosis = replace(error.diagnosis, message=message)


def announced(line: str) -> list[str]:
    """Split a line after the words that announce a message, if the message is on that line too."""
    found = [*_ANNOUNCEMENT.finditer(line)]
    if (
        not found
        or '"' in line[: found[0].start()]
        or not (rest := line[found[-1].end() :].strip())
    ):
        return [line]
    return [line[: found[-1].end()], rest]


def rejoined(error: ErrorLine, following: Statement, own: Sequence[Rule]) -> ErrorLine:
    """Return the error with the statement that follows it, if that is more of its message."""
    first, text = error.diagnosis, re.sub(r"^E +", "", following.text)
    if following.rank not in (None, first.rank):
        return error

    def read(message: str) -> ErrorLine | None:
        whole = Statement(message, first.rank, False, first.traceback)
        return find_error(whole, first.line or 0, own)

    if _HYDRA.search(first.root) and (shown := _REPR.fullmatch(text)):
        message = f"{shown['name']}: {shown['text'] or shown['arguments'] or ''}".strip()
        if cause := read(message):
            diagnosis = replace(cause.diagnosis, line=(first.line or 0) + 1)
            return replace(error, level=cause.level, diagnosis=diagnosis, minor=cause.minor)
    name = next((name for words, name in _CLASSES.items() if words in text), "ImportError")
    announces = any(found.end() == len(first.root) for found in _ANNOUNCEMENT.finditer(first.root))
    if announces and (cause := read(f"{name}: {text}")):
        # The exception itself says more, where the log has it.
        diagnosis = replace(cause.diagnosis, root=cause.diagnosis.root.removeprefix(f"{name}: "))
        return replace(error, level=REWORDED, diagnosis=diagnosis)
    if not SYMPTOM <= error.level <= RAISED or not (joined := read(f"{first.root} {text}")):
        return error
    minor = error.minor or (joined.minor and not error.uncaught)
    whole = replace(error, level=joined.level, diagnosis=joined.diagnosis, minor=minor)
    if "expected one of:" in first.root and _SIGNATURE.match(text):
        return replace(whole, statement=error.statement + 1)
    is_unfinished = first.kind == "exception" and first.root.endswith(":")
    return whole if joined.level == CAUSE or is_unfinished else error


def unwrapped(errors: Sequence[ErrorLine]) -> list[ErrorLine]:
    """Return the errors, with the cause in place of each that only wraps one of a known kind."""
    kept = [each for error in errors if (each := _unwrapped(_with_reason(error), errors))]
    if any(error.level == _GIVES_REASON for error in kept):
        return [error for error in kept if not phrases("reasons").search(error.diagnosis.root)]
    return kept


def _with_reason(error: ErrorLine) -> ErrorLine:
    """Return an exception with the line of its message that names the cause, if it has one."""
    outer = error.diagnosis
    if error.level != RAISED or not (reason := phrases("reasons").search(outer.message)):
        return error
    start = outer.root.partition(" with inputs:")[0]
    whole = Statement(f"{start} ... {reason[0]}", outer.rank, False, outer.traceback)
    if not (cause := find_error(whole, outer.line or 0, ())):
        return error
    diagnosis = replace(cause.diagnosis, message=outer.message)
    return replace(error, level=_GIVES_REASON, diagnosis=diagnosis)


def _unwrapped(error: ErrorLine, errors: Sequence[ErrorLine]) -> ErrorLine | None:
    outer = error.diagnosis
    if not (wrapped := _WRAPPED.search(outer.message)):
        return error
    inner = Statement(f"RuntimeError: {wrapped[1]}", outer.rank, False, outer.traceback)
    cause = find_error(inner, outer.line or 0, ())
    if not cause or cause.level >= RAISED or cause.diagnosis.kind == outer.kind:
        return error
    if any(e.diagnosis.kind == cause.diagnosis.kind and not e.recovered for e in errors):
        return None
    diagnosis = replace(cause.diagnosis, root=cause.diagnosis.root.removeprefix("RuntimeError: "))
    return replace(error, level=cause.level, diagnosis=diagnosis)
