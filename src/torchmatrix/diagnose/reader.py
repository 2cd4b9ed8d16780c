"""Find the lines that could be the root of a failure, in one pass and in bounded memory."""

import dataclasses
import re
from collections.abc import Sequence
from dataclasses import dataclass

from torchmatrix.diagnose.diagnosis import Diagnosis
from torchmatrix.diagnose.rules import CAUSE, FOLLOWS, SYMPTOM, Rule, built_in, phrases
from torchmatrix.diagnose.statements import Statement, Statements, is_warning
from torchmatrix.util import resources
from torchmatrix.util.text import one_line

_EXCEPTION = re.compile(
    r"(?:E +)?((?:\w+\.)*(?:[A-Z]\w*)?(?:Error|Exception|Exit|Interrupt|Iteration))(?:: |:?$)"
)
_NAMED = re.compile(r"(?:\w+\.)*[A-Z]\w*(?:: |$)")
_RANK_IN_TEXT = re.compile(r"(?i)\b(?:local_)?rank[ :=]+(\d+)")
_KINDS = {"AssertionError": "assertion", "ModuleNotFoundError": "missing-module"}
# An exception that no rule knows comes after a symptom, and before what only follows.
RAISED = SYMPTOM + 0.5
_LINES_TO_RECOVER = 2
_MOST_RANKS = 64
_LAST_LINES = 4
_MOST_SHAPES, _LONGEST_SHAPE = 20_000, 1000
_NUMBERS_MATTER = re.compile(
    r"(?i)exit|errno|winerror|signal|return code|failed|errors|failures|error ?[=(]"
)


@dataclass
class ErrorLine:
    """An error line is a line of the log that could be the root of the failure.

    `recovered` is true if the log goes on to say that the error was handled.
    """

    level: float
    diagnosis: Diagnosis
    statement: int
    recovered: bool = False


class Reader:
    """A reader collects the error lines of a log.

    To bound its memory it keeps only the first of each kind and level, and of exceptions that no
    rule knows, the last of each rank.
    """

    def __init__(self, own: Sequence[Rule]) -> None:
        self._own = own
        self._suspects: list[str] = resources.data("failures")["phrases"]["suspect"]
        self._statements = Statements()
        self._lines = self._count = 0
        self._latest: ErrorLine | None = None
        self.findings: dict[tuple[object, ...], ErrorLine] = {}
        self._harmless: dict[bytes, bool] = {}
        self._passed_over: str | None = None
        self._warned_kinds = resources.data("failures")["phrases"]["warned"]
        self.warned: Diagnosis | None = None
        self.last = ""
        self.steps_since = 0
        self.ended_well = False

    def feed(self, block: str) -> None:
        """Read the next block of the log, which must consist of whole lines."""
        lower = block.lower()
        suspects = [word for word in self._suspects if word in lower]
        lines = block.removesuffix("\n").split("\n")
        if not suspects and not self._own and self._is_calm():
            # Nothing in it can be an error, so only its end matters.
            self._lines += len(lines[:-_LAST_LINES])
            lines = lines[-_LAST_LINES:]
        shapes = (
            "\n".join(lines).encode(errors="replace").translate(None, b"0123456789").split(b"\n")
        )
        for line, shape in zip(lines, shapes, strict=True):
            self._lines += 1
            for part in (
                zip(line.split("\r"), shape.split(b"\r"), strict=True)
                if "\r" in line
                else ((line, shape),)
            ):
                self._part(*part, suspects)

    def finish(self) -> None:
        """Settle what is still pending. Call this after the last block has been fed."""
        self._settle(recovered=False)
        self._catch_up()

    def _is_calm(self) -> bool:
        return self._latest is None and self._statements.idle

    def _part(self, line: str, shape: bytes, suspects: list[str]) -> None:
        """Read one line, but skip it if it differs from a harmless one only in its numbers."""
        is_step = self._harmless.get(shape)
        if (
            is_step is not None
            and self._is_calm()
            and not (self._own and any(r.pattern.search(line) for r in self._own))
        ):
            self.steps_since += is_step
            self._passed_over = line
            return
        self._catch_up()
        calm = self._is_calm()
        if (
            self._take(line, suspects)
            and calm
            and self._is_calm()
            and len(line) < _LONGEST_SHAPE
            and not _NUMBERS_MATTER.search(line)
            and not phrases("success").search(self.last)
        ):
            if len(self._harmless) >= _MOST_SHAPES:
                self._harmless.clear()
            self._harmless[shape] = bool(phrases("progress").search(line))

    def _catch_up(self) -> None:
        """Read the last skipped line: it can be a warning, which decides how the next is read."""
        if self._passed_over is not None and (
            statement := self._statements.read(self._passed_over)
        ):
            self.last = statement.text
        self._passed_over = None

    def _take(self, line: str, suspects: list[str]) -> bool:
        """Read one line in full, and return whether it is harmless wherever it stands."""
        if statement := self._statements.read(line):
            return self._consider(statement, suspects)
        if self._own and is_warning(line):
            own = self._finding(Statement(line.strip()[:2000], None, False), suspect=False)
            if own and own.diagnosis.rule:
                self._count += 1
                self.findings.setdefault((own.level, own.diagnosis.kind, False), own)
                return False
        if not self.warned and is_warning(line):
            found = self._finding(Statement(line.strip()[:2000], None, False), suspect=True)
            self.warned = (
                found.diagnosis if found and found.diagnosis.kind in self._warned_kinds else None
            )
        if self._latest and phrases("recovery").search(line[:500]):
            self._settle(recovered=True)
        elif self._latest and self._lines - (self._latest.diagnosis.line or 0) > _LAST_LINES:
            self._settle(recovered=False)
        return is_warning(line) or not any(word in line.lower() for word in suspects)

    def _consider(self, statement: Statement, suspects: list[str]) -> bool:
        self._count += 1
        self.last = text = statement.text
        lower = text.lower()
        finding = self._finding(statement, any(word in lower for word in suspects))
        if not finding:
            self._unwrap(statement)
        if finding:
            self._settle(recovered=False)
            self._latest, self.steps_since, self.ended_well = finding, 0, False
        elif self.findings or self._latest:
            self.steps_since += bool(phrases("progress").search(text))
            self.ended_well = self.ended_well or bool(phrases("success").search(text))
        uncaught = finding and statement.ends_traceback
        if self._latest and not uncaught and phrases("recovery").search(text):
            self._settle(recovered=True)
        elif self._latest and self._count - self._latest.statement >= _LINES_TO_RECOVER:
            self._settle(recovered=False)
        return finding is None

    def _unwrap(self, statement: Statement) -> None:
        """Rejoin an exception's message that a terminal or rich broke over two lines."""
        latest = self._latest
        if (
            not latest
            or latest.statement != self._count - 1
            or not SYMPTOM <= latest.level <= RAISED
        ):
            return
        first = latest.diagnosis
        joined = self._finding(Statement(f"{first.root} {statement.text}", first.rank, False), True)
        if joined and joined.level == CAUSE and statement.rank in (None, first.rank):
            latest.level, latest.diagnosis = (
                CAUSE,
                dataclasses.replace(joined.diagnosis, line=first.line),
            )

    def _settle(self, recovered: bool) -> None:
        """Record the latest error line, now that it is known whether the error was handled."""
        finding, self._latest = self._latest, None
        if finding is None:
            return
        finding.recovered = recovered
        if finding.level == RAISED:
            # Of one process's exceptions the last is the one that ended it.
            key: tuple[object, ...] = (RAISED, finding.diagnosis.rank, recovered)
            if key in self.findings or len(self.findings) < _MOST_RANKS:
                self.findings[key] = finding
        else:
            self.findings.setdefault((finding.level, finding.diagnosis.kind, recovered), finding)

    def _finding(self, statement: Statement, suspect: bool) -> ErrorLine | None:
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
            return ErrorLine(RAISED, Diagnosis(str(kind), root, rank, self._lines), self._count)
        diagnosis = Diagnosis(rule.kind, root, rank, self._lines, rule.ending, rule=rule)
        return ErrorLine(rule.level, diagnosis, self._count)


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
