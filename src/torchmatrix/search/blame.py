"""From two stacks to their culprits: reduce, bisect, then check what moved with each."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Mapping, Sequence

from torchmatrix.search.evidence import Evidence
from torchmatrix.search.lab import Change, Stack, named_changes
from torchmatrix.search.line import Line
from torchmatrix.search.posterior import BEFORE_START
from torchmatrix.search.question import Culprit, Stopped
from torchmatrix.search.reduce import Axes, Reduction

_MOST_ESCORTS = 12


class NothingPasses(Exception):
    """No stack on a line passed, not even the one that was taken for good."""

    def __init__(self, stack: Stack) -> None:
        super().__init__(stack)
        self.stack = stack


class Blame:
    """One pass of reasoning. `risk` can be asked later, when there is more evidence."""

    def __init__(self, evidence: Evidence, patience: int) -> None:
        self._evidence = evidence
        self._lab = evidence.lab
        self._patience = patience
        self._claims: dict[Stack, Callable[[], float]] = {}
        self.cleared: list[str] = []
        self.not_separated: list[str] = []

    def risk(self) -> float:
        """At most the chance that any of its conclusions is wrong."""
        return sum(claim() for claim in self._claims.values())

    def culprits(self, good: Stack, bad: Stack) -> list[Culprit]:
        """Of the axes that the two stacks name, or of what those bring along."""
        changes = {change.axis: change for change in named_changes(good, bad)}
        return self._among(changes, lambda axes: good | {a: bad[a] for a in axes}, frozenset())

    def _among(
        self,
        changes: Mapping[str, Change],
        mix: Callable[[Axes], Stack],
        settled: Axes,
        carrier: Culprit | None = None,
    ) -> list[Culprit]:
        guesses = functools.partial(self._guesses, list(changes), mix, carrier)
        reduction = Reduction(self._evidence, list(changes), mix, self._rely_on, guesses)
        found: list[Culprit] = []
        self.cleared += changes
        for cause in reduction.causes():
            groups = []
            for unit in cause.units:
                moving = [change for axis, change in changes.items() if axis in unit]
                if carrier and carrier.axis in unit:
                    self.not_separated += [change.axis for change in moving]
                    groups.append([carrier])
                    continue
                culprit = self._bisect(moving, mix(cause.axes - unit), mix(cause.axes))
                culprit = dataclasses.replace(culprit, carrier=carrier.axis if carrier else None)
                groups.append(self._passengers(culprit, settled | {culprit.axis}))
            found += _partnered(groups)
        return found

    def _guesses(
        self, axes: list[str], mix: Callable[[Axes], Stack], carrier: Culprit | None
    ) -> Iterator[Axes]:
        """Mostly the carrier itself is to blame, with whatever it will not go without."""
        if not carrier:
            return
        everything, alone = frozenset(axes), frozenset([carrier.axis])
        yield alone
        installable = self._evidence.ledger.installable
        tied = alone | {axis for axis in axes if not installable(mix(everything - {axis}))}
        native = {axis for axis in axes if not axis.startswith("pkg.")}
        yield from (tied, tied | native, everything - alone - native, everything - alone)

    def _bisect(self, moving: Sequence[Change], good: Stack, bad: Stack) -> Culprit:
        """Along the first of the changes. The others take values that install with it."""
        lead, *escorts = moving
        ends = {lead.good: good, lead.bad: bad}

        @functools.cache
        def place(value: str) -> Stack:
            return ends.get(value) or self._escorted(bad | {lead.axis: value}, escorts)

        self._evidence.fails(bad)
        values = self._lab.values(lead, bad)
        line = Line(self._evidence, lead.axis, values, place)
        while True:
            low, high = line.search()
            if low == BEFORE_START:
                raise NothingPasses(good)
            if not self._evidence.reproduces(line.stack(high), self._patience):
                raise Stopped(
                    f"{lead.axis} {values[high]} failed once in {self._patience} runs, "
                    "which is too rare to blame it on."
                )
            if line.risk(low, high) <= self._evidence.allowed:
                break
        self._claims[line.stack(low)] = lambda: line.risk(low, high)
        stacks = line.stack(low), line.stack(high)
        failure = self._evidence.failure(stacks[1])
        return Culprit(
            lead.axis, values[low], values[high], *stacks, failure, line.untested(low, high)
        )

    def _escorted(self, stack: Stack, escorts: Sequence[Change]) -> Stack:
        """As near to the good values as will install."""
        choices = [{escort.axis: escort.good for escort in escorts}] if escorts else []
        if len(escorts) == 1:
            values = self._lab.values(escorts[0], stack)
            nearest = range(1, min(len(values), _MOST_ESCORTS))
            choices += [{escorts[0].axis: values[position]} for position in nearest]
        return next(filter(self._evidence.ledger.installable, (stack | c for c in choices)), stack)

    def _passengers(self, carrier: Culprit, settled: Axes) -> list[Culprit]:
        good, bad = carrier.good_stack, carrier.bad_stack
        moved = [c for c in self._lab.changes(good, bad) if c.axis not in settled]
        changes = {c.axis: c for c in moved if c.swappable}
        lead = Change(carrier.axis, carrier.good, carrier.bad)

        def mix(axes: Axes) -> Stack:
            if lead.axis in axes:
                return bad | {a: change.good for a, change in changes.items() if a not in axes}
            return good | {a: change.bad for a, change in changes.items() if a in axes}

        found = self._among({lead.axis: lead, **changes}, mix, settled, carrier)
        blamed = any(culprit.axis == carrier.axis for culprit in found)
        fixed = [change.axis for change in moved if not change.swappable]
        self.not_separated += fixed if blamed else []
        return found

    def _rely_on(self, stack: Stack) -> None:
        evidence = self._evidence
        state = evidence.state(stack)
        self._claims.setdefault(
            stack, lambda: evidence.risk(stack) if evidence.state(stack) == state else 1.0
        )


def _partnered(groups: list[list[Culprit]]) -> Iterator[Culprit]:
    for group in groups:
        others = [culprit.axis for other in groups if other is not group for culprit in other]
        for culprit in group:
            yield dataclasses.replace(culprit, partners=(*culprit.partners, *others))
