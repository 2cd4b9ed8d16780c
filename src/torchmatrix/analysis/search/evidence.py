"""Deciding from its trials whether a stack is good or bad, with regard to one failure."""

import itertools
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from torchmatrix.analysis.search.lab import UNRESOLVED, Stack
from torchmatrix.analysis.search.ledger import Ledger, is_outage, is_refusal
from torchmatrix.analysis.search.question import Stopped
from torchmatrix.analysis.search.rate import Rate
from torchmatrix.model.results import Status, Trial

# Enough for a step on the way, which a later step corrects if it was wrong.
ROUGHLY = 0.15
# These can come from a busy machine, so a search for one keeps the machine to itself.
_CROWDING = ("hang", "host-oom")


@dataclass(frozen=True)
class Tally:
    """The passes and failures of one stack. A single failure makes the stack bad.

    `obstacle` is the reason why more runs would tell nothing, such as that it does not install.
    """

    passes: int = 0
    failures: int = 0
    obstacle: str | None = None

    @property
    def usable(self) -> bool:
        """Return whether the stack counts as good or bad, and is not untested or untestable."""
        return bool(self.failures or (self.passes and not self.obstacle))


def describe(trial: Trial) -> str:
    """Return the reason why a trial counts as neither good nor bad."""
    if trial.status is Status.FAIL:
        return f"fails differently: {trial.root}"
    return f"{trial.status}: {trial.reason}"


def any_error(reasons: Iterable[str]) -> bool:
    """Return whether any of these reasons, as `describe` words them, is that of an error."""
    return any(reason.startswith(f"{Status.ERROR}:") for reason in reasons)


class Evidence:
    """Classifies stacks as good or bad for one failure, and runs them until it is sure enough.

    It assumes that a good stack never shows the failure, and that the bad ones show it about
    equally often. `allowed` is the chance of error that any one conclusion may have. `example` is a
    trial with the failure, if one particular failure is being followed.
    """

    certain = False

    def __init__(
        self,
        ledger: Ledger,
        is_bad: Callable[[Trial], bool],
        least_passes: int = 1,
        example: Trial | None = None,
    ) -> None:
        self.example = example
        self.ledger = ledger
        self.lab = ledger.lab
        self.is_bad = is_bad
        self.allowed = ROUGHLY
        self._least_passes = least_passes
        self._tallies: dict[tuple[Stack, int], Tally] = {}

    def tally(self, stack: Stack) -> Tally:
        """Count the passes and failures among the stack's trials so far."""
        trials = self.ledger.of(stack)
        key = (stack, len(trials))
        if key not in self._tallies:
            self._tallies[key] = self._count(trials)
        return self._tallies[key]

    def _count(self, trials: list[Trial]) -> Tally:
        passes = sum(trial.status is Status.PASS for trial in trials)
        others = [t for t in trials if t.status is not Status.PASS and not self.is_bad(t)]
        failures = len(trials) - passes - len(others)
        # Another failure can be a flake of its own, so it gets a second chance.
        hopeless = len(others) >= 2 + 2 * passes or any(
            is_refusal(trial) or trial.kind == UNRESOLVED for trial in others
        )
        return Tally(passes, failures, describe(others[-1]) if hopeless and not failures else None)

    def failure(self, stack: Stack) -> Trial:
        """Return the first trial in which a bad stack showed the failure."""
        return next(filter(self.is_bad, self.ledger.of(stack)))

    def is_reworded(self, stack: Stack, other: Stack) -> bool:
        """Return whether two bad stacks show the failure, but never in the same words."""
        if self.example is None:
            return False
        ours, theirs = (
            {t.failure for t in self.ledger.of(s) if self.is_bad(t)} for s in (stack, other)
        )
        return bool(ours and theirs) and not any(a.is_same(b) for a in ours for b in theirs)

    def counts(self) -> tuple[int, int]:
        """Return the failures and the runs of the bad stacks, or zeros if no rate applies."""
        rate = self.rate()
        return (0, 0) if self.certain else (rate.failures, rate.failures + rate.passes)

    def rate(self) -> Rate:
        """Return the failure rate, pooled over all the stacks that have failed."""
        bad = [tally for stack in list(self.ledger.trials) if (tally := self.tally(stack)).failures]
        return Rate(sum(t.failures for t in bad), sum(t.passes for t in bad), self.certain)

    def risk(self, stack: Stack) -> float:
        """Return the chance that the stack is wrongly classified as good or bad."""
        tally = self.tally(stack)
        return 0.0 if tally.failures else self.rate().risk(tally.passes)

    def is_steady(self) -> bool:
        """Return whether the failure has shown in every run, and one run is enough to see it."""
        is_plain = not self.certain and self._least_passes == 1
        return is_plain and not self.rate().passes and not self.needs_machine()

    def needs_machine(self) -> bool:
        """Return whether each run must have the machine to itself."""
        bad = (t for trials in self.ledger.trials.values() for t in trials if self.is_bad(t))
        return any(trial.kind in _CROWDING for trial in itertools.islice(bad, 1))

    def test(self, stack: Stack) -> Tally:
        """Run the stack once more, and again until it passes, fails or proves untestable."""
        before = tally = self.tally(stack)
        while not tally.obstacle:
            self.ledger.run(stack, alone=self.needs_machine())
            tally = self.tally(stack)
            enough = tally.failures or tally.passes >= self._least_passes
            if enough and (tally != before or tally.failures):
                break
        return tally

    def fails(self, stack: Stack, risk: float | None = None) -> bool | None:
        """Return whether the stack is bad, or None if it cannot be tested.

        The stack is run until the chance of a wrong answer is at most `risk`, by default `allowed`.
        """
        limit = self.allowed if risk is None else risk
        while not (tally := self.tally(stack)).obstacle:
            if tally.usable and self.risk(stack) <= limit:
                return bool(tally.failures)
            self.test(stack)
        return None

    def mixture_fails(self, stack: Stack, risk: float | None = None) -> bool | None:
        """Return what `fails` does, for a stack that mixes the components of two others.

        An outage stops the search: it would look like an untestable mixture, and shift the blame.
        """
        state = self.fails(stack, risk)
        if state is None and is_outage(last := self.ledger.of(stack)[-1]):
            raise Stopped(f"It cannot tell the components apart: {last.reason}.")
        return state

    def reproduces(self, stack: Stack, most_runs: int) -> bool:
        """Return whether a bad stack fails a second time within `most_runs` runs.

        A single failure can be the fault of the machine.
        """
        while not self.certain and self.tally(stack).failures < 2:
            if len(self.ledger.of(stack)) >= most_runs:
                return False
            self.test(stack)
        return True

    def state(self, stack: Stack) -> str | None:
        """Return "good", "bad", the reason why the stack is untestable, or None if unknown."""
        tally = self.tally(stack)
        return "bad" if tally.failures else tally.obstacle or ("good" if tally.passes else None)


class Refusals(Evidence):
    """Evidence for a bad end that cannot be installed: any stack that starts to run is good.

    If resolving alone showed that the bad end does not install, other stacks are only resolved too.
    """

    certain = True

    def __init__(self, ledger: Ledger, is_bad: Callable[[Trial], bool], by_resolving: bool) -> None:
        super().__init__(ledger, is_bad)
        self._by_resolving = by_resolving

    def _count(self, trials: list[Trial]) -> Tally:
        if any(map(self.is_bad, trials)):
            return Tally(failures=1)
        started = (t.kind == "cannot-test" or (t.status.ran and not is_refusal(t)) for t in trials)
        if any(started) or (self._by_resolving and not trials):
            return Tally(passes=1)
        return Tally(obstacle=describe(trials[-1]) if trials else None)

    def state(self, stack: Stack) -> str | None:
        """Return the state to report, which is "good" only if the stack passed and never failed."""
        state, trials = super().state(stack), self.ledger.of(stack)
        if state != "good":
            return state
        if failed := next((trial for trial in trials if trial.status is Status.FAIL), None):
            return describe(failed)
        if any(trial.status is Status.PASS for trial in trials):
            return state
        return describe(trials[-1]) if trials else "it resolves, and was not run"
