"""The classifier. Its rules, and how they rank, are in `data/failures.toml`."""

import functools
import re
import signal as signals
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from torchmatrix import resources
from torchmatrix.text import one_line, printable

_LONGEST_LINE = 2000
_FOLLOWS = 3
_PREFIX = re.compile(r"^(?:\[[^\]]*\](?:<std\w+>)?:? ?|\d{4}-\d\d-\d\dT[\d:.]+Z )+")
_WARNING = re.compile(r"\b\w*Warning: |^\s*(WARNING|WARN|W\d{4})\b|NCCL INFO")
_EXCEPTION = re.compile(
    r"^(?:E +)?((?:\w+\.)*(?:[A-Z]\w*)?(?:Error|Exception|Exit|Interrupt|Iteration))(?:: |:?$)"
)
_NAMED = re.compile(r"^(?:\w+\.)*[A-Z]\w*(?:: |$)")
_KINDS = {"AssertionError": "assertion", "ModuleNotFoundError": "missing-module"}
# Most lines of a log are progress, and are not worth a try against every rule.
_SUSPECT = re.compile(
    r"err|fail|fault|cannot|not |unable|out of|no space|quota|corrupt|\(\): |alloc|assert|oom"
    r"|mismatch|time|signal|exception|illegal|support|insufficient|kernel image|too old|numpy"
    r"|compiled against|duplicate|peer|caught|dataloader|forward compat|shm"
)


@dataclass(frozen=True)
class Diagnosis:
    """`root` is a line of the log, or says how the process ended when the log does not."""

    kind: str
    root: str


@dataclass(frozen=True)
class _Rule:
    kind: str
    rank: int
    pattern: re.Pattern[str]
    from_match: bool


@functools.cache
def _rules() -> list[_Rule]:
    return [
        _Rule(rule["kind"], rule["rank"], re.compile(rule["pattern"]), "from_match" in rule)
        for rule in resources.data("failures")["rule"]
    ]


def classify(log: Iterable[str], code: int | None = None) -> Diagnosis:
    """Diagnose a run that is known to have failed. A negative `code` is a signal."""
    best: dict[int, Diagnosis] = {}
    raised: Diagnosis | None = None
    last = ""
    for line, ends_traceback in _statements(log):
        last = line
        matched = _match(line)
        if matched:
            best.setdefault(*matched)
        elif exception := _exception(line, ends_traceback):
            raised = exception
    signalled = _signal(code)
    # An abort is how C++ ends on an exception, and the exception says more.
    fallbacks = (raised, signalled) if code == -signals.SIGABRT else (signalled, raised)
    found = best.get(1) or best.get(2) or next(filter(None, fallbacks), None) or best.get(_FOLLOWS)
    return found or Diagnosis("unknown", one_line(last) or f"exit code {code}")


def _statements(log: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Lines that state something, and whether each closes a traceback.

    Quoted source, warnings and exceptions that Python itself ignored are dropped.
    """
    in_traceback = ignored = quoting = False
    for raw in log:
        for part in printable(raw).split("\n"):
            line = _PREFIX.sub("", part[:_LONGEST_LINE]).rstrip()
            indented = line.startswith((" ", "\t"))
            if not line or (indented and quoting):
                continue
            quoting = False
            if line.startswith("Exception ignored"):
                ignored = True
            elif line.lstrip().startswith(("Traceback (most recent call last)", 'File "')):
                in_traceback = True
                quoting = line.startswith(("Traceback", '  File "'))
            elif _WARNING.search(line) and not (in_traceback and _NAMED.match(line)):
                quoting = True
            elif not line.startswith(">  "):
                if not ignored:
                    yield line.strip(), in_traceback
                in_traceback = ignored = False


def _match(line: str) -> tuple[int, Diagnosis] | None:
    for rule in _rules() if _SUSPECT.search(line.lower()) else ():
        if found := rule.pattern.search(line):
            root = found[0] if rule.from_match else re.sub(r"^E +", "", line)
            return rule.rank, Diagnosis(rule.kind, one_line(root))
    return None


def _exception(line: str, ends_traceback: bool) -> Diagnosis | None:
    root = one_line(re.sub(r"^E +", "", line))
    if found := _EXCEPTION.match(line):
        return Diagnosis(_KINDS.get(found[1], "exception"), root)
    if re.match(r"E +assert ", line):
        return Diagnosis("assertion", root)
    if line.startswith("what():") or (ends_traceback and _NAMED.match(line)):
        return Diagnosis("exception", root)
    return None


def _signal(code: int | None) -> Diagnosis | None:
    if code is None or code >= 0:
        return None
    name = next((known.name for known in signals.Signals if known == -code), f"signal {-code}")
    return Diagnosis("segfault" if name == "SIGSEGV" else "crash", f"killed by {name}")
