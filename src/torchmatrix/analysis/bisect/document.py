"""Turning the answer of a search into the report that is stored and shown."""

import contextlib
import dataclasses
import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypedDict

from torchmatrix import axes
from torchmatrix.analysis.bisect.constraints import constraint_lines
from torchmatrix.analysis.bisect.lab import StoreLab
from torchmatrix.analysis.bisect.setup import Setup
from torchmatrix.analysis.bisect.upstream import upstream
from torchmatrix.analysis.pipeline.repeat import repeating
from torchmatrix.analysis.search import Answer, Change, Culprit, Stack
from torchmatrix.analysis.search.lab import named_changes
from torchmatrix.analysis.search.metric import readings
from torchmatrix.analysis.search.question import LaterRelease, Pin, Rewording
from torchmatrix.analysis.search.rate import runs_to_rule_out
from torchmatrix.axes.versions import shortened
from torchmatrix.model.reports import bisect as reports
from torchmatrix.model.reports.fields import Omission
from torchmatrix.model.reports.parsing import from_json
from torchmatrix.model.results import NotHonoured, Status, Trial
from torchmatrix.util.errors import TorchmatrixError

_SUREST = 0.9999
_MOST_DRAWN = 100


@dataclass(frozen=True)
class ReportWriter:
    """Writes the report of one finished search."""

    setup: Setup
    lab: StoreLab
    answer: Answer
    not_honoured: Sequence[NotHonoured] = ()

    def report(self) -> reports.BisectReport:
        """Return the answer and its evidence: the fields that a bisect adds to those of a run."""
        answer, question = self.answer, self.setup.question
        runs = {stack: _runs(trials) for stack, trials in answer.trials.items()}
        confidence = answer.confidence
        if answer.culprits and any(runs.get(c.bad_stack) for c in answer.culprits):
            confidence = min(confidence, _SUREST)
        return reports.BisectReport(
            verdict=answer.verdict.value,
            reason=answer.reason or None,
            culprits=[self._culprit(culprit) for culprit in answer.culprits],
            together=any(culprit.partners for culprit in answer.culprits),
            cleared=axes.ordered(answer.cleared),
            cleared_at=[reports.ClearedAxis(a, answer.cleared_at[a]) for a in answer.cleared],
            not_separated=axes.ordered(answer.not_separated),
            suspects=[reports.Suspect(a, why) for a, why in answer.suspects.items()],
            untested=list(answer.untested),
            untested_because=dict(answer.untested),
            confidence=math.floor(confidence * 10_000 + 1e-6) / 10_000,
            runs=sum(runs.values()),
            reused=sum(map(self.lab.recalled, runs)),
            stacks=sum(map(bool, runs.values())),
            workload=self.setup.resolver.plan.matrix.workloads[0].name,
            good=self._end(question.good),
            bad=self._end(question.bad),
            **_failure(answer.failure),
            rate=reports.FailureRate(*answer.rate),
            background=reports.FailureRate(*answer.background) if answer.background else None,
            install_limit=_limit(answer.install_limit) if answer.install_limit else None,
            not_honoured=[Omission(each.what, each.why) for each in self.not_honoured],
            metric=from_json(reports.MetricLimit, answer.measure) if answer.measure else None,
            pin=self._pin(answer.pin) if answer.pin else None,
            way_out=self._way_out(answer.pin) if answer.pin else None,
            later_releases=list(map(self._later, answer.later if answer.culprits else ())),
            probes=[self._probe(stack) for stack in self._in_order()],
            lines=self._lines(),
            incomplete=answer.faulted,
            good_end_tested=bool(answer.trials.get(question.good)),
        )

    def _lines(self) -> dict[str, list[str]]:
        """Return the values between the ends on each axis that has few enough to be drawn."""
        ends = self.setup.question.good, self.setup.question.bad
        lines = {}
        for change in named_changes(*ends):
            with contextlib.suppress(TorchmatrixError):
                if len(values := self.lab.values(change, ends[1])) <= _MOST_DRAWN:
                    lines[change.axis] = list(values)
        return lines

    def _end(self, stack: Stack) -> dict[str, str]:
        resolved = self.setup.resolver.job(stack).stack
        values = {a: shortened(resolved[a], 2) for a in ("python", "glibc") if a in resolved}
        values |= stack
        return {axis: values[axis] for axis in axes.ordered(values)}

    def _culprit(self, culprit: Culprit) -> reports.Culprit:
        good, bad = culprit.good_stack, culprit.bad_stack
        changed = (change for change in self.lab.changes(good, bad) if change.axis != culprit.axis)
        history = upstream(self.setup.resolver, culprit)
        return reports.Culprit(
            axis=culprit.axis,
            good=culprit.good,
            bad=culprit.bad,
            untested=list(culprit.untested),
            direction=history.direction,
            subject=history.subject,
            good_runs=_runs(self.answer.trials.get(good, ())),
            carrier=culprit.carrier,
            partners=list(culprit.partners),
            moved_with=list(culprit.moved_with),
            **_failure(culprit.failure),
            reworded=_rewording(culprit.reworded) if culprit.reworded else None,
            unseen_after=culprit.unseen_after,
            sampled=culprit.sampled,
            earlier_breaks=list(culprit.earlier_breaks),
            changed=[reports.AxisChange(c.axis, c.good, c.bad) for c in changed],
            compare=history.compare,
            good_command=self._command(good),
            bad_command=self._command(bad),
            good_stack=dict(good),
            bad_stack=dict(bad),
            unjudged_samples=dict(culprit.unjudged_samples),
        )

    def _command(self, stack: Stack) -> str:
        """Return the command that reruns a stack, with enough repeats to show a flaky failure."""
        resolver = self.setup.resolver
        plan, (failures, runs) = resolver.plan, self.answer.rate
        if failures < runs:
            repeat = runs_to_rule_out(failures / runs, self.setup.question.confidence)
            flags = dataclasses.replace(plan.request.flags, repeat=repeat)
            plan = dataclasses.replace(plan, request=dataclasses.replace(plan.request, flags=flags))
        # A lock that was made for an older glibc is not what the command would resolve by itself.
        borrowed = resolver.oldest_glibc != stack.get("glibc")
        job = resolver.job(stack)
        return repeating(plan, job, self.lab.record.runtime, locked=borrowed)

    def _pin(self, pin: Pin) -> reports.Pin:
        def line(axis: str, value: str) -> str:
            if axes.is_release_axis(axis) and value != axes.NONE:
                return f"{axes.of(axis).member}=={value}"
            lock = self.setup.resolver.lock(pin.stack)
            if axes.is_library(axis) and lock and (wheel := lock.nvidia(axis)):
                return f"{wheel.name}=={wheel.version}"
            return f"{axis} {value}" if value == axes.UNSET else f"{axis}={value}"

        python = self._other_python(pin.stack)
        values = {**pin.values, **python}
        return reports.Pin(
            values=values,
            lines=[line(axis, value) for axis, value in values.items()],
            stack={**pin.stack, **python},
            runs=sum(t.status is Status.PASS for t in self.answer.trials[pin.stack]),
        )

    def _other_python(self, stack: Stack) -> dict[str, str]:
        """Return the Python that a stack got without naming it, unless the bad end has that too."""
        bad = self.answer.bad_end or self.setup.question.bad
        own, at_bad_end = (self._end(each).get("python") for each in (stack, bad))
        if "python" in stack or not own or at_bad_end in (None, own):
            return {}
        return {"python": own}

    def _way_out(self, pin: Pin) -> reports.WayOut | None:
        """Return the pin as a way out, if it was tested on the whole environment of the bad end."""
        bad = self.answer.bad_end or self.setup.question.bad
        lock = self.setup.resolver.lock(pin.stack)
        if not lock or not axes.is_whole_environment(bad) or pin.stack != bad | pin.values:
            return None
        pinned = [
            Change(axis, value, self.lab.installed_value(bad, axis) or "")
            for axis, value in pin.values.items()
        ]
        forced = (
            change
            for change in self.lab.changes(pin.stack, bad)
            if change.axis not in pin.values and axes.NONE not in (change.good, change.bad)
        )
        lines = constraint_lines(pinned, forced, lock)
        return reports.WayOut(lines, self.lab.results[pin.stack].id)

    def _later(self, later: LaterRelease) -> reports.LaterRelease:
        state = self.answer.states.get(later.stack) if later.stack else None
        mends = {"good": True, "bad": False}.get(state or "")
        return reports.LaterRelease(
            later.axis, later.version, mends, state if mends is None else None
        )

    def _in_order(self) -> list[Stack]:
        """Return the tried stacks in axis order, with those that have a swap after the others."""
        ends = self.setup.question.bad

        lines = {
            change.axis: self.lab.values(change, ends)
            for change in named_changes(self.setup.question.good, ends)
            if axes.is_named_software(change.axis)
        }

        def rank(axis: str, value: str) -> tuple[bool, Any]:
            in_line = value in lines.get(axis, ())
            return (False, lines[axis].index(value)) if in_line else _rank(axis, value)

        def key(stack: Stack) -> list[object]:
            return [len(stack) > len(ends), *((rank(a, stack[a]), stack[a]) for a in ends)]

        # A swap that does not install was never a candidate, and would only fill the table.
        tried = (
            stack
            for stack, result in self.lab.results.items()
            if result.status is not Status.INCOMPATIBLE
            or len(stack) == len(ends)
            or any(stack[c.axis] in c.untested for c in self.answer.culprits if c.axis in stack)
        )
        return sorted(tried, key=key)

    def _probe(self, stack: Stack) -> reports.TriedStack:
        result, trials = self.lab.results[stack], self.answer.trials.get(stack, [])
        state = self.answer.states.get(stack, "too few runs to tell")
        values = readings(trials, self.setup.question.metric or "")
        value = statistics.median(values) if values else math.inf
        return reports.TriedStack(
            result=result.id,
            asked=dict(stack),
            stack={**result.stack, **{a: v for a, v in stack.items() if v != axes.OWN}},
            state=state if state in ("good", "bad") else "untested",
            reason=None if state in ("good", "bad") else state,
            runs=len(values) or _runs(trials),
            failures=result.failures,
            value=value if math.isfinite(value) else None,
        )


def _runs(trials: Iterable[Trial]) -> int:
    return sum(trial.status.ran or trial.kind == "cannot-test" for trial in trials)


class _Failure(TypedDict):
    kind: str | None
    root: str | None


def _failure(trial: Trial | None) -> _Failure:
    if trial is None:
        return {"kind": None, "root": None}
    return {"kind": trial.kind, "root": trial.root or trial.reason}


def _rewording(found: Rewording) -> reports.Rewording:
    return reports.Rewording(found.last, found.first, **_failure(found.failure))


def _limit(limit: Culprit) -> reports.InstallLimit:
    reason = limit.failure.root or limit.failure.reason
    return reports.InstallLimit(limit.axis, limit.good, limit.bad, reason)


def _rank(axis: str, value: str) -> tuple[bool, Any]:
    """Return a sort key for an axis value, which puts values that are not numbers last."""
    with contextlib.suppress(ValueError):
        return False, axes.of(axis).sort_key(value)
    return True, 0
