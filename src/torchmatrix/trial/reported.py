"""What a workload reports of itself in its log: metrics, its tier, and a test suite's summary."""

import collections
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from torchmatrix.results import TIERS
from torchmatrix.text import one_line, printable
from torchmatrix.trial.ranks import split_line

# A progress bar or a logger may come first on the line. After a quote it is quoted source code.
_START = r"""(?<![A-Za-z_'"])(?<!['"]\\n)"""
_METRIC = re.compile(_START + r"METRIC[ \t]+(?=[^=:\n]*[=:])")
_TIER = re.compile(_START + rf"TIER ({'|'.join(TIERS)})\s*$")
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
_PAIR = re.compile(
    rf"""(?ix) (?P<name>[\w./:@-]+?) \s* (?:=|:\s) \s*
    (?: [\w.]+ \( \[* (?P<wrapped>{_NUMBER}) \]* (?:,\ \w+=(?:[^()]|\([^()]*\))*)? \)  # tensor(9.)
      | \[+ (?P<listed>{_NUMBER}) \]+
      | (?P<plain>{_NUMBER}) (?:%|[a-z/]+)? (?=[,;|]?(?:\s|$)|[,;|][a-z_])  # with any unit
      | \S* )"""
)
_BETTER = re.compile(r"(?i)[\s,;|]+better[=:] ?(higher|lower)\b")
_PYTEST_SUMMARY = re.compile(
    r"=* ?((?:\d+ (?:passed|failed|skipped|deselected|xfailed|xpassed|warnings?|errors?|rerun"
    r"|subtests \w+)(?:, )?)+|no tests ran) in [\d.]+(?:s| seconds)\b.*"
)
_UNITTEST_COUNT = re.compile(r"Ran (\d+) tests? in [\d.]+s")
_UNITTEST_SKIPS = re.compile(r"OK \(skipped=(\d+).*\)")
_LONGEST_LINE, _MOST_UNREAD = 4000, 10


@dataclass(frozen=True)
class Reported:
    """`unread` are METRIC lines, or parts of them, that hold no number.

    `tier` is the lowest that was claimed. `suite_passed` says whether any test passed, and is None
    if the log has no test runner's summary. `better` has the direction of each metric that
    gives one.
    """

    metrics: dict[str, float | None]
    unread: list[str]
    tier: str | None
    suite_passed: bool | None
    better: dict[str, str]


def read(log: Iterable[str]) -> Reported:
    """Read a whole log.

    A metric is the last value of the lowest rank that gave one, however the ranks interleave, and
    is None if any rank's last value is not finite.
    """
    given: dict[str, dict[int, float]] = {}
    unread: dict[str, str] = {}
    better: dict[str, str] = {}
    tiers = set()
    passed_in_suites: list[int] = []
    for raw in log:
        if not any(word in raw for word in ("METRIC", "TIER", " in ", "OK")):
            continue
        rank, line = split_line(printable(raw[-_LONGEST_LINE:]).strip())
        if found := _METRIC.search(line):
            text = line[found.end() :]
            direction = _BETTER.search(text)
            for name, value in _metrics(_BETTER.sub("", text)):
                if value is not None:
                    better |= {name: direction[1].lower()} if direction else {}
                    given.setdefault(name, {})[rank or 0] = value
                    unread.pop(name, None)
                elif len(unread) < _MOST_UNREAD:
                    unread[name] = one_line(line[found.start() :], 120)
        elif found := _TIER.search(line):
            tiers.add(found[1])
        elif found := _PYTEST_SUMMARY.fullmatch(line):
            passed_in_suites.append("passed" in found[1])
        elif found := _UNITTEST_COUNT.fullmatch(line):
            passed_in_suites.append(int(found[1]))
        elif passed_in_suites and (found := _UNITTEST_SKIPS.fullmatch(line)):
            passed_in_suites[-1] -= int(found[1])
    metrics = {
        name: values[min(values)] if all(map(math.isfinite, values.values())) else None
        for name, values in given.items()
    }
    return Reported(
        metrics,
        list(dict.fromkeys(unread.values())),
        min(tiers, key=TIERS.index, default=None),
        any(passed_in_suites) if passed_in_suites else None,
        better,
    )


def last_words(log: Iterable[str]) -> str:
    """Return the last line that is neither empty nor a report to us."""
    said = (line for line in log if not (_METRIC.search(line) or _TIER.search(line)))
    return "".join(collections.deque(filter(str.strip, said), maxlen=1))


def _metrics(text: str) -> Iterator[tuple[str, float | None]]:
    """Yield each name with its value, which is None if it cannot be read as a number."""
    pairs = list(_PAIR.finditer(text))
    if not pairs:
        yield text, None
    for pair in pairs:
        number = pair["wrapped"] or pair["listed"] or pair["plain"]
        # The words before the first name are a part of it, as in "val loss=1".
        words = text[: pair.start()].split() if pair is pairs[0] else []
        yield "_".join([*words, pair["name"]]), float(number) if number else None
