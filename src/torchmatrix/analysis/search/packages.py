"""Finding the package to blame between two whole environments.

Packages are coupled, so most mixtures of two environments cannot even be imported. The search
therefore runs only stacks that could have existed, in this order:

1. The good environment with one package updated, for the few that the failure points at.
2. The environments of the days in between, down to the uploads of one day.
3. Mixtures of the few packages that then still differ.
"""

import dataclasses
import datetime
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

from torchmatrix import axes
from torchmatrix.analysis.search.evidence import ROUGHLY, Evidence
from torchmatrix.analysis.search.lab import Change, Stack
from torchmatrix.analysis.search.next_version import Line
from torchmatrix.analysis.search.posterior import BEFORE_START
from torchmatrix.analysis.search.question import Culprit, Stopped, good_values, partnered
from torchmatrix.analysis.search.reduce import Axes, Reduction
from torchmatrix.analysis.search.tied import untied
from torchmatrix.util.units import count

_MOST_GUESSES = 3
# With this few, trying mixtures takes fewer stacks than going through the days does.
_FEW = 4
_MOST_CAUSES = 4
# Another failure can last for weeks, and then mixtures get past it sooner than more days do.
_MOST_DAYS_UNJUDGED = 3
_MOST_TRIED_ALONE = 16
# Packages that are released together come out within this time of each other.
_TOGETHER = datetime.timedelta(days=7)


class AxisSearch(Protocol):
    """What the search among packages needs of the search on single axes."""

    def bisect(self, moving: Sequence[Change], good: Stack, bad: Stack) -> Culprit: ...
    def confirm(self, stack: Stack, name: str) -> None: ...
    def rely_on(self, stack: Stack) -> None: ...


class PackageSearch:
    """One search between two stacks that differ in `carrier`, a package list or a date."""

    def __init__(self, evidence: Evidence, search: AxisSearch, carrier: str) -> None:
        self._evidence = evidence
        self._lab = evidence.lab
        self._search = search
        self._carrier = carrier
        self._fails = evidence.mixture_fails

    def culprits(self, good: Stack, bad: Stack) -> list[Culprit]:
        """Return the packages to blame. There are several if undoing one is not enough."""
        found = self._one_cause(good, bad)
        for _ in range(_MOST_CAUSES - 1):
            cures = good_values(found)
            if not self._fails(bad | cures) or self._fails(good | cures) is not False:
                break
            found += self._one_cause(good | cures, bad | cures)
        return found

    def _one_cause(self, good: Stack, bad: Stack) -> list[Culprit]:
        changes = self._candidates(good, bad)
        self._lab.ruled_out(f"{count(len(changes), 'package')} to tell apart")
        guesses = self._guesses(changes, good, bad)
        for number, axis in enumerate(guesses, 1):
            if state := self._evidence.fails(good | {axis: changes[axis].bad}, ROUGHLY):
                return self._among_versions(changes[axis], good, self._carrier)
            name, left = axes.of(axis).member, len(changes) - number
            seen = "cannot be tested" if state is None else "does not bring the failure"
            self._lab.ruled_out(f"{name} alone {seen}; {left} left")
        if len(changes) > _FEW:
            good, bad = self._nearest_days(good, bad)
            before, changes = len(changes), self._candidates(good, bad)
            self._lab.ruled_out(f"the dates leave {len(changes)} of {count(before, 'package')}")
        updated = good | {axis: change.bad for axis, change in changes.items()}
        if changes and self._fails(updated) is None:
            raise Stopped(
                "The good environment cannot be tested with the versions of the bad one "
                f"({self._evidence.state(updated)})."
            )
        if not changes or not self._fails(updated):
            differing = ", ".join(axes.of(c.axis).member for c in self._lab.changes(good, bad))
            raise Stopped(
                "The failure does not show when the good environment is given the versions of the "
                f"bad one, so it comes from something else, such as another build ({differing})."
            )
        return self._among_packages(changes, good, self._carrier)

    def _candidates(self, good: Stack, bad: Stack) -> dict[str, Change]:
        """Return the changes that can be made one at a time. CUDA and cuDNN follow their torch."""
        changes = {
            change.axis: change
            for change in self._lab.changes(good, bad)
            if change.swappable and not axes.of(change.axis).brings_packages
        }
        follow = "torch" in changes
        return {a: c for a, c in changes.items() if not (follow and axes.comes_with_torch(a))}

    def _guesses(self, changes: Mapping[str, Change], good: Stack, bad: Stack) -> list[str]:
        pointed = self._lab.pointed_at(bad, self._evidence.failure(bad))
        likely = [
            [axis for axis in each if axis in changes][:_MOST_GUESSES]
            for each in (self._lab.suspected(), pointed, self._lab.edited(good, bad))
        ]
        return list(dict.fromkeys(axis for each in likely for axis in each))

    def _nearest_days(self, good: Stack, bad: Stack) -> tuple[Stack, Stack]:
        """Bisect the days between two environments, and return the nearest good and bad ones."""
        stacks = {self._label(good): good, **self._lab.days_between(good, bad)}
        stacks[self._label(bad)] = bad
        if len(stacks) < 3:
            return good, bad
        line = Line(
            self._evidence, axes.DATE, list(stacks), stacks.__getitem__, _MOST_DAYS_UNJUDGED
        )
        low, high = line.search()
        return (good, bad) if low == BEFORE_START else (line.stack(low), line.stack(high))

    def _label(self, stack: Stack) -> str:
        return axes.date(stack) or stack[self._carrier]

    def _among_packages(self, changes: Mapping[str, Change], good: Stack, by: str) -> list[Culprit]:
        """Return the culprits among changes that fail when they are all made to the good stack."""
        mix: Callable[[Axes], Stack] = lambda chosen: good | {a: changes[a].bad for a in chosen}  # noqa: E731
        found: list[Culprit] = []
        for cause in Reduction(self._evidence, list(changes), mix, self._search.rely_on).causes():
            groups = []
            for unit in cause.units:
                lead = max((changes[axis] for axis in sorted(unit)), key=self._uploaded)
                # The others of its unit are left to follow it, if they do.
                base = mix(cause.axes - unit)
                follows = len(unit) == 1 or self._fails(base | {lead.axis: lead.bad})
                tied = [] if follows else [changes[axis] for axis in sorted(unit - {lead.axis})]
                groups.append(self._among_versions(lead, base, by, tied))
            found += partnered(groups)
        return found

    def _among_versions(
        self, change: Change, base: Stack, by: str, tied: Sequence[Change] = ()
    ) -> list[Culprit]:
        """Bisect one package on top of a good stack, then look at what had to move with it."""
        bad = base | {each.axis: each.bad for each in (change, *tied)}
        self._search.confirm(bad, f"The stack with {change.axis} changed")
        (change, *tied), base, bad = untied(self._evidence, [change, *tied], base, bad)
        culprit = self._search.bisect([change, *tied], base, bad)
        changes = self._lab.changes(culprit.good_stack, culprit.bad_stack)
        moved = {c.axis: c for c in changes if c.axis != change.axis and c.swappable}
        if len(moved) > _MOST_TRIED_ALONE:
            pointed = self._lab.pointed_at(culprit.bad_stack, culprit.failure)
            moved = {axis: moved[axis] for axis in pointed if axis in moved}
        held = culprit.good_stack | {change.axis: culprit.good}
        installable = self._evidence.ledger.installable
        free = {axis: c for axis, c in moved.items() if installable(held | {axis: c.bad})}
        if free and self._fails(held | {axis: c.bad for axis, c in free.items()}):
            return self._among_packages(free, held, change.axis)
        # The good release may have no wheel for the new Python, while the bad one has for the old.
        for python in (c for c in changes if c.axis == "python" and c.swappable):
            on_old = culprit.bad_stack | {python.axis: python.good}
            if python.axis not in (change.axis, *free) and self._fails(on_old) is False:
                return self._among_versions(python, on_old, change.axis)
        # Of two packages that need each other, the later upload is what made the change happen.
        came_out = self._uploaded(Change(change.axis, culprit.good, culprit.bad))
        for each in (moved[axis] for axis in moved.keys() - free.keys() - base.keys()):
            is_later = came_out != datetime.date.min and self._uploaded(each) > came_out + _TOGETHER
            own = Change(
                each.axis, self._lab.installed_value(base, each.axis) or each.good, each.bad
            )
            if is_later and own.good != own.bad and self._fails(base | {own.axis: own.bad}):
                return self._among_versions(own, base, by)
        return [dataclasses.replace(culprit, carrier=by)]

    def _uploaded(self, change: Change) -> datetime.date:
        """Return the day of the later of a change's two releases."""
        days = (self._lab.uploaded(change.axis, value) for value in (change.good, change.bad))
        return max(filter(None, days), default=datetime.date.min)
