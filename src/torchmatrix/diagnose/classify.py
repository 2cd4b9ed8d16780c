"""The classifier. Its rules, and how they rank, are in `data/failures.toml`."""

import dataclasses
import re
import signal as signals
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from torchmatrix import resources
from torchmatrix.diagnose.rules import BLOCKED, FOLLOWS, SYMPTOM, VAGUE, Rule, built_in, phrases
from torchmatrix.diagnose.statements import Statement, Statements
from torchmatrix.text import one_line

NONE = "none"
_EXCEPTION = re.compile(
    r"(?:E +)?((?:\w+\.)*(?:[A-Z]\w*)?(?:Error|Exception|Exit|Interrupt|Iteration))(?:: |:?$)"
)
_NAMED = re.compile(r"(?:\w+\.)*[A-Z]\w*(?:: |$)")
_RANK_IN_TEXT = re.compile(r"(?i)\b(?:local_)?rank[ :=]+(\d+)")
_KINDS = {"AssertionError": "assertion", "ModuleNotFoundError": "missing-module"}
# An exception that no rule knows comes after a symptom, and before what only follows.
_RAISED = SYMPTOM + 0.5
_LINES_TO_RECOVER = 2
_STEPS_TO_SURVIVE = 2
_MOST_FOLLOWED = 8
_MOST_RANKS = 64


@dataclass(frozen=True)
class Diagnosis:
    """`root` is a line of the log, or says how the process ended when the log does not.

    `rank` is of the process that said it. `ending` tells the ways of running out of memory apart.
    """

    kind: str
    root: str
    rank: int | None = None
    line: int | None = None
    ending: str | None = None
    followed: tuple["Diagnosis", ...] = ()
    rule: Rule | None = None

    def brief(self) -> dict[str, object]:
        """What was said, and where."""
        return {"kind": self.kind, "root": self.root, "rank": self.rank, "line": self.line}

    @property
    def meaning(self) -> str:
        """Of its kind, in a sentence."""
        facts = resources.data("failures")
        usual = facts["endings"].get(self.ending) or facts["kinds"].get(self.kind)
        return (self.rule and self.rule.means) or usual or "One of your own rules matched."

    @property
    def next_step(self) -> str | None:
        """What to try."""
        return (self.rule and self.rule.next) or resources.data("failures")["next"].get(self.kind)


@dataclass
class _Finding:
    level: float
    diagnosis: Diagnosis
    statement: int
    recovered: bool = False


class _Reader:
    """Keeps the first line of each kind and level, so that its memory is bounded."""

    def __init__(self, own: Sequence[Rule]) -> None:
        self._own = own
        self._suspects: list[str] = resources.data("failures")["phrases"]["suspect"]
        self._statements = Statements()
        self._lines = self._count = 0
        self._latest: _Finding | None = None
        self.findings: dict[tuple[object, ...], _Finding] = {}
        self.last = ""
        self.steps_since = 0
        self.ended_well = False

    def feed(self, block: str) -> None:
        lines = block.removesuffix("\n").split("\n")
        lower = block.lower()
        suspects = [word for word in self._suspects if word in lower]
        # Most of a long log is progress, of which only the end of each block matters.
        calm = not suspects and not self._own and self._statements.idle and not self._latest
        skipped = max(0, len(lines) - 4) if calm else 0
        self._lines += skipped
        for line in lines[skipped:]:
            self._lines += 1
            for part in line.split("\r"):
                if statement := self._statements.read(part):
                    self._consider(statement, suspects)
                elif self._latest and phrases("recovery").search(part[:500]):
                    self._settle(recovered=True)

    def finish(self) -> None:
        self._settle(recovered=False)

    def _consider(self, statement: Statement, suspects: list[str]) -> None:
        self._count += 1
        self.last = text = statement.text
        lower = text.lower()
        finding = self._finding(statement, any(word in lower for word in suspects))
        if finding:
            self._settle(recovered=False)
            self._latest, self.steps_since, self.ended_well = finding, 0, False
        elif self.findings or self._latest:
            self.steps_since += self.steps_since < _STEPS_TO_SURVIVE and bool(
                phrases("progress").search(text)
            )
            self.ended_well = self.ended_well or bool(phrases("success").search(text))
        if (
            self._latest
            and not (finding and statement.ends_traceback)
            and phrases("recovery").search(text)
        ):
            self._settle(recovered=True)
        elif self._latest and self._count - self._latest.statement >= _LINES_TO_RECOVER:
            self._settle(recovered=False)

    def _settle(self, recovered: bool) -> None:
        """Once it is known whether the lines after the latest finding say that it was handled."""
        finding, self._latest = self._latest, None
        if finding is None:
            return
        finding.recovered = recovered
        if finding.level == _RAISED:
            # Of one process's exceptions the last is the one that ended it.
            key: tuple[object, ...] = (_RAISED, finding.diagnosis.rank, recovered)
            if key in self.findings or len(self.findings) < _MOST_RANKS:
                self.findings[key] = finding
        else:
            self.findings.setdefault((finding.level, finding.diagnosis.kind, recovered), finding)

    def _finding(self, statement: Statement, suspect: bool) -> _Finding | None:
        text, rank = statement.text, statement.rank
        rules = (
            (*self._own, *built_in())
            if suspect and not phrases("harmless").search(text)
            else self._own
        )
        rule, found = next(((r, m) for r in rules if (m := r.pattern.search(text))), (None, None))
        kind = None if rule and rule.level <= FOLLOWS else _exception_kind(statement)
        if not kind and not rule:
            return None
        root = one_line(
            found[0] if rule and found and rule.from_match else re.sub(r"^E +", "", text)
        )
        if found and found[0][:40] not in root:
            root = one_line("... " + text[max(0, found.start() - 100) :])
        if rank is None and (named := _RANK_IN_TEXT.search(text)):
            rank = int(named[1][:9])
        if kind or not rule:
            return _Finding(_RAISED, Diagnosis(str(kind), root, rank, self._lines), self._count)
        diagnosis = Diagnosis(rule.kind, root, rank, self._lines, rule.ending, rule=rule)
        return _Finding(rule.level, diagnosis, self._count)


def classify(log: Iterable[str], code: int | None = None, own: Sequence[Rule] = ()) -> Diagnosis:
    """Diagnose a run that is known to have failed. A negative `code` is a signal."""
    reader = _read(log, own)
    findings = [f for f in reader.findings.values() if f.level < BLOCKED]
    if signalled := _signal(code):
        # An abort is how C++ ends on an exception, and the exception says more.
        level = _RAISED + (0.1 if code == -signals.SIGABRT else -0.1)
        findings.append(_Finding(level, signalled, 0))
    return _root(findings) or Diagnosis("unknown", one_line(reader.last) or f"exit code {code}")


def examine(log: Iterable[str], own: Sequence[Rule] = ()) -> Diagnosis:
    """Diagnose a log of a run that may have gone well."""
    reader = _read(log, own)
    findings = list(reader.findings.values())
    survived = reader.ended_well and reader.steps_since >= _STEPS_TO_SURVIVE
    harmless = (f.recovered or (reader.ended_well and f.level == VAGUE) for f in findings)
    if survived or all(harmless):
        return Diagnosis(NONE, "")
    return _root(findings) or Diagnosis(NONE, "")


def _read(log: Iterable[str], own: Sequence[Rule]) -> _Reader:
    reader = _Reader(own)
    for block in log:
        reader.feed(block)
    reader.finish()
    return reader


def _root(findings: list[_Finding]) -> Diagnosis | None:
    """What was handled is the root only if nothing else names a failure."""
    if not findings:
        return None
    best = min(findings, key=lambda f: (f.level >= VAGUE, f.recovered, f.level, f.statement))
    others = (f for f in findings if not f.recovered and f.level <= FOLLOWS)
    by_root = {f.diagnosis.root: f.diagnosis for f in sorted(others, key=lambda f: f.statement)}
    by_root.pop(best.diagnosis.root, None)
    return dataclasses.replace(best.diagnosis, followed=tuple(by_root.values())[:_MOST_FOLLOWED])


def _exception_kind(statement: Statement) -> str | None:
    text = statement.text
    if found := _EXCEPTION.match(text):
        # "Error: 0.25" is a figure, and only in a traceback is a bare word an exception.
        if statement.ends_traceback or re.search(r": \D", text) or found[1] == "AssertionError":
            return _KINDS.get(found[1], "exception")
    elif re.match(r"E +assert ", text):
        return "assertion"
    elif text.startswith("what():") or (statement.ends_traceback and _NAMED.match(text)):
        return "exception"
    return None


def signal_name(code: int | None) -> str | None:
    """Of a negative exit code."""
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
