"""Finding the culprits between a good and a bad stack.

The difference is reduced to the axes that cause the failure, and each of those is bisected. Then
the same is done for the passengers: the components that changed along with such an axis without
being named, as cuDNN does with torch. The axis that brings them is their carrier.
"""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

from torchmatrix.analysis.search.confirmation import Confirmation
from torchmatrix.analysis.search.evidence import ROUGHLY, Evidence
from torchmatrix.analysis.search.lab import Change, Stack, named_changes
from torchmatrix.analysis.search.next_version import Line
from torchmatrix.analysis.search.packages import PackageSearch
from torchmatrix.analysis.search.posterior import BEFORE_START
from torchmatrix.analysis.search.question import Culprit, good_values, partnered
from torchmatrix.analysis.search.reduce import Axes, Reduction
from torchmatrix.analysis.search.stretch import Stretch
from torchmatrix.analysis.search.tied import untied
from torchmatrix.axes import NONE, is_package_axis, of

_MOST_VALUES_TRIED = 12
_MOST_SUSPECTED = 3
_FEW_NEWCOMERS = 3


class NothingPasses(Exception):
    """No value of the bisected axis passed, not even the one that was taken for good."""

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        self.stack = stack


class Blame:
    """One attempt to find the culprits. Its `risk` can be read later, when there are more trials.

    `cleared` maps each axis at whose good value the failure was seen to that value.
    """

    def __init__(self, evidence: Evidence, patience: int) -> None:
        self._evidence = evidence
        self._lab = evidence.lab
        self._patience = patience
        self._risks: dict[Stack, Callable[[], float]] = {}
        self._good_end = self._bad_end = Stack({})
        self._searched_within: set[str] = set()
        self.cleared: dict[str, str] = {}
        self.suspects: dict[str, str] = {}
        self.not_separated: list[str] = []

    def risk(self) -> float:
        """Return an upper bound on the chance that any conclusion of this attempt is wrong."""
        return sum(risk() for risk in self._risks.values())

    def culprits(self, good: Stack, bad: Stack) -> list[Culprit]:
        """Return the culprits among the axes that the two stacks name and their passengers."""
        self._good_end, self._bad_end = good, bad
        found = self._between(good, bad)
        # A package list or a date is neither blamed nor cleared: one of its packages is.
        named = [change.axis for change in named_changes(good, bad)]
        named = [axis for axis in named if axis not in self._searched_within]
        for axis in named:
            if axis not in (*self.not_separated, *(culprit.axis for culprit in found)):
                found = self._clear_or_blame(axis, found)
        for axis in named:
            if axis in self.cleared and all(axis != culprit.axis for culprit in found):
                found += self._hidden_behind(axis, found)
        return found

    def _between(self, good: Stack, bad: Stack) -> list[Culprit]:
        changes = {change.axis: change for change in named_changes(good, bad)}
        return self._among(changes, lambda axes: good | {a: bad[a] for a in axes}, frozenset())

    def _hidden_behind(self, axis: str, found: list[Culprit]) -> list[Culprit]:
        """Look for a second cause on an axis that has not yet passed at its bad value."""
        evidence, bad = self._evidence, self._bad_end[axis]
        cures = good_values(found)
        cured = self._bad_end | cures
        stacks = (stack for stack in list(evidence.ledger.trials) if stack.get(axis) == bad)
        witness = next((stack for stack in stacks if evidence.state(stack) == "good"), cured)
        if evidence.fails(witness) is False:
            self.rely_on(witness)
            return []
        self.suspects[axis] = f"nothing passed with {bad}, so it may be a second cause"
        if not evidence.fails(cured) or evidence.fails(self._good_end | cures) is not False:
            return []
        return self._between(self._good_end | cures, cured)

    def _clear_or_blame(self, axis: str, found: list[Culprit]) -> list[Culprit]:
        """Clear an axis if the failure also shows at its good value, and otherwise bisect it."""
        evidence, good = self._evidence, self._good_end[axis]
        self.cleared.pop(axis, None)
        stacks = (stack for stack in list(evidence.ledger.trials) if stack.get(axis) == good)
        # A guilty passenger has to be held, or it would move back with the axis that brings it.
        bad = found[0].bad_stack | {c.axis: c.bad for c in found if c.axis not in self._good_end}
        without = bad | {axis: good}
        if any(evidence.state(stack) == "bad" for stack in stacks) or evidence.fails(without):
            self.cleared[axis] = good
            return found
        change = Change(axis, good, bad[axis])
        if of(axis).brings_packages and evidence.state(without) == "good":
            return [*partnered([found[:1], self._within([axis], without, bad)]), *found[1:]]
        if evidence.state(without) == "good" or not evidence.ledger.installable(without):
            with contextlib.suppress(NothingPasses):
                self._try_nearest_that_installs(change, bad)
                culprit = self.bisect([change], without, bad)
                settled = frozenset([axis, *(each.axis for each in found)])
                return [*partnered([found[:1], self._passengers(culprit, settled)]), *found[1:]]
        reason = f"the failure was never seen without {bad[axis]}"
        self.suspects[axis] = f"{reason}; at {good}, {evidence.state(without)}"
        return found

    def _try_nearest_that_installs(self, change: Change, bad: Stack) -> None:
        """Test the value nearest to the axis's good one that installs with the bad stack.

        If that fails too, there is nothing to bisect, and no other value has to be installed.
        """
        values = self._lab.values(change, bad)
        stacks = (
            bad | {change.axis: values[p]} for p in range(min(len(values), _MOST_VALUES_TRIED))
        )
        self._evidence.fails(next(filter(self._evidence.ledger.installable, stacks), bad))

    def _among(
        self,
        changes: Mapping[str, Change],
        mix: Callable[[Axes], Stack],
        settled: Axes,
        carrier: Culprit | None = None,
    ) -> list[Culprit]:
        guesses = functools.partial(self._guesses, list(changes), mix, carrier)
        reduction = Reduction(self._evidence, list(changes), mix, self.rely_on, guesses)
        found: list[Culprit] = []
        causes = reduction.causes()
        # A named axis is left for `_clear_or_blame`, which knows its value at the good end.
        for axis in (axis for axis in changes if carrier and axis not in self._good_end):
            if any(axis not in cause.axes for cause in causes):
                self.cleared[axis] = changes[axis].good
            else:
                self.not_separated.append(axis)
        for cause in causes:
            self.confirm(mix(cause.axes), f"The stack with {', '.join(sorted(cause.axes))} changed")
            groups = []
            for unit in cause.units:
                moving = [change for axis, change in changes.items() if axis in unit]
                if carrier and carrier.axis in unit:
                    self.not_separated += [change.axis for change in moving]
                    groups.append([carrier])
                    continue
                if whole := [change.axis for change in moving if of(change.axis).brings_packages]:
                    groups.append(self._within(whole, mix(cause.axes - unit), mix(cause.axes)))
                    continue
                ends = mix(cause.axes - unit), mix(cause.axes)
                culprit = self.bisect(*untied(self._evidence, moving, *ends))
                culprit = dataclasses.replace(culprit, carrier=carrier.axis if carrier else None)
                groups.append(self._passengers(culprit, settled | {culprit.axis}))
            found += partnered(groups)
        return found

    def _within(self, whole: Sequence[str], good: Stack, bad: Stack) -> list[Culprit]:
        """Return the packages to blame, between stacks whose package list or date differs."""
        self._searched_within.update(whole)
        return PackageSearch(self._evidence, self, whole[0]).culprits(good, bad)

    def _guesses(
        self, axes: list[str], mix: Callable[[Axes], Stack], carrier: Culprit | None
    ) -> Iterator[Axes]:
        """Yield the sets of axes that most likely cause the failure, to be tried first.

        What the user's log points at comes first. Otherwise it is usually the carrier itself that
        is to blame, with whatever it cannot be installed without.
        """
        suspected = [axis for axis in self._lab.suspected() if axis in axes]
        yield from (frozenset([axis]) for axis in suspected[:_MOST_SUSPECTED])
        if not carrier:
            return
        everything, alone = frozenset(axes), frozenset([carrier.axis])
        yield alone
        installable = self._evidence.ledger.installable
        tied = alone | {axis for axis in axes if not installable(mix(everything - {axis}))}
        native = {axis for axis in axes if not is_package_axis(axis)}
        yield from (tied, tied | native, everything - alone - native, everything - alone)

    def bisect(self, moving: Sequence[Change], good: Stack, bad: Stack) -> Culprit:
        """Bisect the first of the changes, giving the others values that install with it."""
        lead, *tied = moving
        ends = {lead.good: good, lead.bad: bad}

        @functools.cache
        def place(value: str) -> Stack:
            return ends.get(value) or self._with_tied_axes(bad | {lead.axis: value}, tied)

        self._evidence.fails(bad)
        values = self._lab.values(lead, bad)
        line = Line(self._evidence, lead.axis, values, place)
        earlier_breaks = []
        while True:
            low, high = line.search()
            is_cheap = low != BEFORE_START and self._lab.is_cheap(
                lead.axis, line.stack(low), line.stack(high)
            )
            stretch = Stretch(self._evidence, line, high)
            if low != BEFORE_START:
                self.confirm(line.stack(high), f"{lead.axis} {values[high]}")
            if (fixed := stretch.later_pass(sample=is_cheap)) is not None:
                line.start = fixed
                earlier_breaks += [values[high]] if low != BEFORE_START else []
            elif low == BEFORE_START:
                raise NothingPasses(good)
            elif line.risk(low, high) <= self._evidence.allowed:
                break
        self._risks[line.stack(low)] = lambda: line.risk(low, high)
        stacks = line.stack(low), line.stack(high)
        return Culprit(
            *(lead.axis, values[low], values[high], *stacks),
            failure=self._evidence.failure(stacks[1]),
            untested=line.untested(low, high),
            reworded=stretch.rewording(),
            unseen_after=stretch.untested(),
            sampled=is_cheap,
            unjudged_samples=stretch.unjudged() if is_cheap else {},
            earlier_breaks=tuple(v for v in earlier_breaks if values.index(v) < low),
        )

    def confirm(self, stack: Stack, name: str) -> None:
        """Check that a bad stack, which a message calls `name`, has more than a stray failure."""
        ends = self._good_end, self._bad_end
        Confirmation(self._evidence, *ends, self._patience).confirm(stack, name)

    def _with_tied_axes(self, stack: Stack, tied: Sequence[Change]) -> Stack:
        """Return the stack with the `tied` axes as near to their good values as will install."""
        choices = [{change.axis: change.good for change in tied}] if tied else []
        if len(tied) == 1:
            values = self._lab.values(tied[0], stack)
            nearest = range(1, min(len(values), _MOST_VALUES_TRIED))
            choices += [{tied[0].axis: values[position]} for position in nearest]
        return next(filter(self._evidence.ledger.installable, (stack | c for c in choices)), stack)

    def _passengers(self, carrier: Culprit, settled: Axes) -> list[Culprit]:
        good, bad = carrier.good_stack, carrier.bad_stack
        moved = [c for c in self._lab.changes(good, bad) if c.axis not in settled]
        changes = {c.axis: c for c in moved if c.swappable}
        lead = Change(carrier.axis, carrier.good, carrier.bad)
        if needed := self._needed_newcomers(good, bad, list(changes.values())):
            good = self._swapped(good, {axis: changes.pop(axis).bad for axis in needed})

        def mix(axes: Axes) -> Stack:
            if lead.axis in axes:
                return self._swapped(bad, {a: c.good for a, c in changes.items() if a not in axes})
            return self._swapped(good, {a: c.bad for a, c in changes.items() if a in axes})

        found = self._among({lead.axis: lead, **changes}, mix, settled, carrier)
        blamed = any(culprit.axis == carrier.axis for culprit in found)
        fixed = [change.axis for change in moved if change.axis not in changes]
        self.not_separated += fixed if blamed else []
        return found

    def _swapped(self, stack: Stack, passengers: Mapping[str, str]) -> Stack:
        return self._lab.on_python_of(stack | passengers, stack)

    def _needed_newcomers(self, good: Stack, bad: Stack, changes: Sequence[Change]) -> list[str]:
        """Return the packages that are new with a carrier, if they are to be left in as a group.

        That is so if there are many, the bad carrier cannot be tested without them, and the good
        one passes with them. Finding which of them it needs would cost more than the whole search.
        """
        evidence = self._evidence
        new = [change.axis for change in changes if change.good == NONE]
        if len(new) <= _FEW_NEWCOMERS:
            return []
        put_back = {change.axis: change.good for change in changes}
        with_new = self._swapped(bad, {a: value for a, value in put_back.items() if a not in new})
        old_carrier = self._swapped(good, {change.axis: change.bad for change in changes})
        if (
            evidence.mixture_fails(self._swapped(bad, put_back), ROUGHLY) is not None
            or not evidence.mixture_fails(with_new, ROUGHLY)
            or evidence.mixture_fails(old_carrier) is not False
        ):
            return []
        self.rely_on(old_carrier)
        return new

    def rely_on(self, stack: Stack) -> None:
        """Count the chance that a stack is misjudged towards the risk of this attempt."""
        evidence = self._evidence
        state = evidence.state(stack)
        self._risks.setdefault(
            stack, lambda: evidence.risk(stack) if evidence.state(stack) == state else 1.0
        )
