"""Looking up when releases came out, for a search that moves through time."""

import contextlib
import datetime
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from packaging.version import InvalidVersion, Version

from torchmatrix import axes
from torchmatrix.analysis.bisect.resolver import Resolver
from torchmatrix.analysis.search import Change, Stack
from torchmatrix.axes.environments import today
from torchmatrix.environments.resolve import versions, wheels
from torchmatrix.environments.sources.index import Release

# How far back to look for a stack that works, in days.
_STEPS_BACK = (7, 30, 90, 180, 365, 545, 730, 1095, 1460, 1825)
_MOST_SOLVED = 5


@dataclass(frozen=True)
class ReleaseDates:
    """Answers questions about the dates and the order of releases."""

    resolver: Resolver

    def day_of(self, stack: Stack) -> datetime.date | None:
        """Return the day as of which a stack was resolved, or None if it does not install."""
        lock = self.resolver.lock(stack)
        day = axes.date(stack) or (lock and lock.as_of)
        return datetime.date.fromisoformat(day) if day else None

    def earlier(self, stack: Stack) -> list[Stack]:
        """Return the stack as of ever earlier days, but of none before the Python it names."""
        start, python = self.day_of(stack) or today(), stack.get("python", "")
        first = versions.in_use_from(Version(python)) if python[:1].isdigit() else ""
        days = [str(start - datetime.timedelta(days)) for days in _STEPS_BACK]
        return [stack | {axes.DATE: day} for day in days if day >= first or day == days[0]]

    def days_between(
        self, good: Stack, bad: Stack, changes: Iterable[Change]
    ) -> Mapping[str, Stack]:
        """Return the later stack as of each day on which a changed package had an upload.

        The days are in the order from the good stack to the bad one.
        """
        first, last = self.day_of(good), self.day_of(bad)
        if not first or not last:
            return {}
        uploads = {day for change in changes for day in self._uploads(change)}
        days = sorted(day for day in uploads if min(first, last) < day < max(first, last))
        later, ordered = (bad, days) if first < last else (good, days[::-1])
        return {str(day): later | {axes.DATE: str(day)} for day in ordered}

    def uploaded(self, axis: str, value: str) -> datetime.date | None:
        """Return the day on which a release on the package index came out."""
        with contextlib.suppress(InvalidVersion):
            release = self._releases(axis).get(Version(value))
            return release.date if release else None
        return None

    def newer_release(self, stack: Stack, axis: str, installed: str) -> str | None:
        """Return a package's newest release for the stack's Python, unless that is installed."""
        plan = self.resolver.plan
        if axes.is_conda_axis(axis):
            channels = plan.planner.conda_channels(plan.matrix, [stack])
            known = plan.sources.conda.versions(axes.of(axis).member, "", channels)
            newer = known[known.index(installed) + 1 :] if installed in known else []
            # Only the solver knows which of them have a build for the stack's Python.
            tried = newer[::-1][:_MOST_SOLVED]
            solved = (version for version in tried if self.resolver.lock(stack | {axis: version}))
            return next(solved, tried[0] if tried else None)
        python = Version(self.resolver.job(stack).stack["python"])
        fitting = {v: r for v, r in self._releases(axis).items() if wheels.fits(r, python)}
        newest = versions.select_releases(axes.LATEST, fitting)
        with contextlib.suppress(InvalidVersion):
            return next((str(version) for version in newest if version > Version(installed)), None)
        return None

    def _uploads(self, change: Change) -> Iterator[datetime.date]:
        # A package that came or went did so on the day of another package's upload.
        with contextlib.suppress(InvalidVersion):
            low, high = sorted(map(Version, (change.good, change.bad)))
            for version, release in self._releases(change.axis).items():
                is_usable = not (release.yanked or version.is_prerelease)
                if low < version <= high and release.date and is_usable:
                    yield release.date

    def _releases(self, axis: str) -> Mapping[Version, Release]:
        index = self.resolver.plan.sources.index
        return index.releases(axes.of(axis).member) if axes.is_release_axis(axis) else {}
