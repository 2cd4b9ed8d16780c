"""The axes that decide all the packages of a cell at once: a package list, and a date."""

import datetime
from collections.abc import Sequence
from typing import Any

from torchmatrix.axes.base import Axis
from torchmatrix.axes.lookups import Catalog, ResolvedEnd, SearchSpace
from torchmatrix.axes.words import NONE, TODAY
from torchmatrix.util.errors import UsageError

PACKAGES, DATE = "packages", "date"


class WholeEnvironment(Axis):
    """An axis whose one value gives every package its version."""

    is_software = True
    decides_lock = True
    brings_packages = True
    is_optional = True
    default = NONE

    def between(self, good: str, bad: str, space: SearchSpace) -> Sequence[str]:
        return [good, bad]


class Packages(WholeEnvironment):
    """`packages` is a freeze, a lock file, a conda file or the folder of an environment."""

    def parse(self, spelled: str) -> str:
        if not spelled.strip():
            raise UsageError(f"{self.name} needs a file", "give a freeze or a lock file")
        return spelled.strip()

    def names_path(self, value: str) -> bool:
        return value.strip() != NONE

    def exact(self, end: ResolvedEnd) -> str | None:
        return end.value or end.spelled


class Date(WholeEnvironment):
    """`date` resolves everything as it would have been resolved at the end of that day, in UTC."""

    def parse(self, spelled: str) -> str:
        word = spelled.strip().lower()
        if word in (NONE, TODAY):
            return word
        try:
            day = datetime.date.fromisoformat(word)
        except ValueError:
            tip = "write it like 2025-03-01, or 'today'"
            raise UsageError(f"{self.name}: {spelled!r} is not a date", tip) from None
        # It is already tomorrow in some time zones.
        if day > today() + datetime.timedelta(days=1):
            raise UsageError(f"{self.name}: {day} is in the future", f"today is {today()}")
        return str(min(day, today()))

    def expand(self, spelled: str, catalog: Catalog) -> list[str]:
        return [self.parse(spelled).replace(TODAY, str(today()))]

    def sort_key(self, value: str) -> Any:
        return today() if value == TODAY else datetime.date.fromisoformat(value)


def today() -> datetime.date:
    """Return today's date in UTC, the time zone of the index's dates."""
    return datetime.datetime.now(datetime.UTC).date()
