"""Read the metrics and the tier that a workload reports in its log."""

import collections
import itertools
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from torchmatrix.execution.trial.ranks import split_line
from torchmatrix.model.results import TIERS
from torchmatrix.util.text import one_line, printable

# A progress bar or a logger may come first on the line. After a quote it is quoted source code.
_START = r"""(?<![A-Za-z_'"])(?<!['"]\\n)"""
_METRIC = re.compile(_START + r"METRIC:?[ \t]+(?=[^=:\n]*[=:])")
_TIER = re.compile(_START + rf"TIER ({'|'.join(TIERS)})\s*$")
_NUMBER = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf(?:inity)?)"
# After a space, a word is a unit only if it is one of time or size, or a rate.
_UNITS = r"[nuµm]?s|secs?|seconds?|min|minutes?|h|hours?|[kmgt]?i?b|[kmgt]flops?|[a-z]+/[a-z]+"
_PAIR = re.compile(
    rf"""(?ix) (?P<name>[\w./:@-]+?) \s* (?:=|:\s) \s*
    (?: [\w.]+ \( \[* (?P<wrapped>{_NUMBER}) \]* (?:,\ \w+=(?:[^()]|\([^()]*\))*)? \)  # tensor(9.)
      | \[+ (?P<listed>{_NUMBER}) \]+
      | (?P<plain>{_NUMBER}) (?:%|(?P<unit>[a-zµ][a-z/]*|\ +(?:{_UNITS})))?
        (?=[,;|]?(?:\s(?!\s*=)|$)|[,;|][a-z_])
      | \S* )"""
)
_BETTER = re.compile(r"""(?i)[\s,;|]+\(?better *[=:] *['"]?(higher|lower)\b['"]?\)?""")
_LONGEST_LINE, _MOST_UNREAD = 4000, 10


@dataclass(frozen=True)
class Reported:
    """This holds what a workload reported in its METRIC and TIER lines.

    `unread` has the METRIC lines, or parts of them, that hold no number. `tier` is the lowest that
    was claimed. `better` has the direction of each metric that gives one.
    """

    metrics: dict[str, float | None]
    unread: list[str]
    tier: str | None
    better: dict[str, str]


def read(log: Iterable[str]) -> Reported:
    """Read the metrics and the tier from a whole log.

    A metric is the last value of the lowest rank that gave one, however the ranks interleave, and
    is None if any rank's last value is not finite.
    """
    given: dict[str, dict[int, float]] = {}
    unread: dict[str, str] = {}
    better: dict[str, str] = {}
    tiers = set()
    for raw in log:
        if "METRIC" not in raw and "TIER" not in raw:
            continue
        rank, line = split_line(printable(raw[-_LONGEST_LINE:]).strip())
        if found := _METRIC.search(line):
            for name, value, direction in _directed_metrics(line[found.end() :]):
                if value is not None:
                    better |= {name: direction} if direction else {}
                    given.setdefault(name, {})[rank or 0] = value
                    unread.pop(name, None)
                elif len(unread) < _MOST_UNREAD:
                    unread[name] = one_line(line[found.start() :], 120)
        elif found := _TIER.search(line):
            tiers.add(found[1])
    metrics = {
        name: values[min(values)] if all(map(math.isfinite, values.values())) else None
        for name, values in given.items()
    }
    return Reported(
        metrics,
        list(dict.fromkeys(unread.values())),
        min(tiers, key=TIERS.index, default=None),
        better,
    )


def last_words(log: Iterable[str]) -> str:
    """Return the last line that is not empty and is not a METRIC or TIER line."""
    said = (line for line in log if not (_METRIC.search(line) or _TIER.search(line)))
    return "".join(collections.deque(filter(str.strip, said), maxlen=1))


def _directed_metrics(text: str) -> Iterator[tuple[str, float | None, str | None]]:
    """Yield each name with its value and its direction. A direction is of the metric before it."""
    parts = _BETTER.split(text)
    for part, direction in itertools.zip_longest(parts[::2], parts[1::2]):
        # What follows the last direction may be mere words.
        if part is not parts[0] and direction is None and not _PAIR.search(part):
            continue
        *others, last = _metrics(part.lstrip(" \t,;|").removeprefix("METRIC "))
        yield from ((*metric, None) for metric in others)
        yield (*last, direction and direction.lower())


def _metrics(text: str) -> Iterator[tuple[str, float | None]]:
    """Yield each name with its value, which is None if it cannot be read as a number."""
    pairs = list(_PAIR.finditer(text))
    if not pairs:
        yield text, None
    for pair in pairs:
        number = pair["wrapped"] or pair["listed"] or pair["plain"]
        # The words before the first name are a part of it, as in "val loss=1".
        words = text[: pair.start()].split() if pair is pairs[0] else []
        # So is the unit, or 990ms would count for more than 1.0s.
        name = "_".join([*words, pair["name"], *(pair["unit"] or "").split()])
        yield name, float(number) if number else None
