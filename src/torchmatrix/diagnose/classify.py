"""Classify a failure from its log. The rules, and how they rank, are in `data/failures.toml`."""

import dataclasses
import re
import signal as signals
from collections.abc import Iterable, Sequence

from torchmatrix.diagnose.diagnosis import Diagnosis
from torchmatrix.diagnose.reader import RAISED, ErrorLine, Reader
from torchmatrix.diagnose.rules import BLOCKED, FOLLOWS, SYMPTOM, VAGUE, Rule
from torchmatrix.util.text import one_line

NONE = "none"
_STEPS_TO_SURVIVE = 2
_MOST_FOLLOWED = 8


def classify(log: Iterable[str], code: int | None = None, own: Sequence[Rule] = ()) -> Diagnosis:
    """Diagnose a run that is known to have failed. A negative `code` is a signal."""
    reader = _read(log, own)
    findings = [f for f in _findings(reader) if f.level < BLOCKED]
    if signalled := _signal(code):
        # An abort is how C++ ends on an exception, and the exception says more.
        level = RAISED + (0.1 if code == -signals.SIGABRT else -0.1)
        findings.append(ErrorLine(level, signalled, 0))
    return _root(findings) or Diagnosis("unknown", one_line(reader.last) or f"exit code {code}")


def examine(log: Iterable[str], own: Sequence[Rule] = ()) -> Diagnosis:
    """Diagnose a log of a run that may have gone well."""
    reader = _read(log, own)
    findings = _findings(reader)
    survived = reader.ended_well and reader.steps_since >= _STEPS_TO_SURVIVE
    went_on = reader.ended_well or reader.steps_since >= _STEPS_TO_SURVIVE
    harmless = (f.recovered or (went_on and f.level == VAGUE) for f in findings)
    if survived or all(harmless):
        return Diagnosis(NONE, "")
    return _root(findings) or Diagnosis(NONE, "")


def _read(log: Iterable[str], own: Sequence[Rule]) -> Reader:
    reader = Reader(own)
    for block in log:
        reader.feed(block)
    reader.finish()
    return reader


def _findings(reader: Reader) -> list[ErrorLine]:
    """Return the error lines that the reader found.

    A warning about the driver or the build is added if the GPU then turned out to be unusable.
    """
    findings = list(reader.findings.values())
    raised = (f for f in findings if SYMPTOM <= f.level <= RAISED and not f.recovered)
    if reader.warned and any(re.search(r"(?i)gpu|cuda", f.diagnosis.root) for f in raised):
        findings.append(ErrorLine(SYMPTOM - 0.5, reader.warned, 0))
    return findings


def _root(findings: list[ErrorLine]) -> Diagnosis | None:
    """Choose the error line at the root of the failure, and list the others as following it.

    An error that was handled is the root only if nothing else names a failure.
    """
    if not findings:
        return None
    best = min(findings, key=lambda f: (f.level >= VAGUE, f.recovered, f.level, f.statement))
    others = (f for f in findings if not f.recovered and f.level <= FOLLOWS)
    by_root = {f.diagnosis.root: f.diagnosis for f in sorted(others, key=lambda f: f.statement)}
    by_root.pop(best.diagnosis.root, None)
    return dataclasses.replace(best.diagnosis, followed=tuple(by_root.values())[:_MOST_FOLLOWED])


def signal_name(code: int | None) -> str | None:
    """Return the name of the signal that a negative exit code stands for, or else None."""
    if code is None or code >= 0:
        return None
    return next((known.name for known in signals.Signals if known == -code), f"signal {-code}")


def _signal(code: int | None) -> Diagnosis | None:
    name = signal_name(code)
    return (
        Diagnosis("segfault" if name == "SIGSEGV" else "crash", f"killed by {name}")
        if name
        else None
    )
