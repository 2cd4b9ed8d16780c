"""Putting the answer of a bisect into words."""

import math
from collections.abc import Iterator, Mapping, Sequence

from torchmatrix import axes
from torchmatrix.axes.base import UNKNOWN
from torchmatrix.model.reports.bisect import (
    BisectReport,
    Culprit,
    InstallLimit,
    LaterRelease,
    MetricLimit,
    TriedStack,
)
from torchmatrix.model.results import Run, Status
from torchmatrix.report import suites, summary
from torchmatrix.report.blocks import Block, Code, Headline, Link, Table, Text
from torchmatrix.util.units import count, rough_size

_HEADLINES = {
    "never-fails": "Never fails: there is nothing to bisect",
    "always-fails": "Always fails: there is no good side",
    "inconclusive": "Inconclusive: nothing is blamed",
}
_MOST_NAMED = 12
_MOST_COLUMNS = 5


def blocks(report: BisectReport, run: Run) -> Iterator[Block]:
    """Yield a bisect's report: the verdict, each culprit's evidence, and every stack tried."""
    culprits = report.culprits
    if culprits:
        joint = "; together with that, " if report.together and len(culprits) == 2 else "; "
        yield Headline(f"{report.verdict.title()}: {joint.join(map(finding, culprits))}")
    else:
        yield Headline(_HEADLINES[report.verdict])
    yield Text(list(_facts(report, run)))
    if report.root and not culprits:
        yield Code(f"The failure ({report.kind}):", [report.root])
    for culprit in culprits:
        yield from _culprit(culprit, several=len(culprits) > 1)
    if way_out := report.way_out:
        saved = f", saved as {way_out.file}" if way_out.file else ""
        how = " in place of its own pins" if axes.package_list(report.bad) else ""
        title = f"The bad environment passes with these constraints{how} ({way_out.result}){saved}:"
        yield Code(title, way_out.constraints)
    elif pin := report.pin:
        where = axes.label({a: v for a, v in pin.stack.items() if a not in pin.values})
        beside = f" with {where}" if len(pin.stack) > len(pin.values) else ""
        yield Code(f"Tested pin, good in {count(pin.runs, 'run')}{beside}:", pin.lines)
    if report.later_releases:
        yield Text(list(map(_later, report.later_releases)))
    yield from _probes(report)
    ran = [result for result in run.results if result.status.ran]
    on_gpu = sum(result.device == "gpu" for result in ran)
    reused = f", {report.reused} of them reused" if report.reused else ""
    yield Text(
        [
            *summary.heading(run),
            *summary.policy(result.lock for result in run.results),
            f"{count(report.runs, 'run')} on {count(report.stacks, 'stack')}{reused}; "
            f"{on_gpu or 'none'} of the stacks ran on a GPU.",
        ]
    )


def _name(axis: str) -> str:
    return axes.of(axis).title_in_prose


def _names(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def finding(culprit: Culprit) -> str:
    """Describe one culprit in a phrase."""
    name, good, bad = _name(culprit.axis), culprit.good, culprit.bad
    if culprit.untested:
        between = count(len(culprit.untested), "value")
        return f"{name} between {good} (good) and {bad} (bad), with {between} not judged"
    if axes.NONE in (good, bad) and culprit.carrier:
        verb = "adding" if good == axes.NONE else "removing"
        return f"{verb} {name} {bad if good == axes.NONE else good} breaks it"
    if culprit.direction == "fixed":
        return f"{name} {good} has the fix (the last bad is {bad})"
    if culprit.direction == "broken":
        return f"{name} {bad} is the first bad (the last good is {good})"
    return f"{name} {bad} is bad (the nearest good is {good})"


def limit_words(limit: InstallLimit) -> str:
    """Say in a phrase which value of an axis is the last that installs."""
    return f"{_name(limit.axis)} installs as far as {limit.good}, and not at {limit.bad}"


def _later(later: LaterRelease) -> str:
    name = _name(later.axis)
    if later.version is None:
        return f"There is no later release of {name} for this Python."
    if later.mends is None:
        return (
            f"Whether {name} {later.version}, the newest, mends it is not known ({later.reason})."
        )
    verb = "mends it: the bad environment passes with it" if later.mends else "does not mend it"
    return f"{name} {later.version}, the newest for this Python, {verb}."


def _facts(report: BisectReport, run: Run) -> Iterator[str]:
    yield f"Workload {report.workload}."
    waited = "" if report.good_end_tested else " It was not tested."
    yield f"Good end: {axes.label(report.good)}.{waited}"
    yield f"Bad end: {axes.label(report.bad)}."
    if report.reason:
        yield report.reason
    if limit := report.install_limit:
        yield (
            f"The bad end cannot be installed: {limit_words(limit)} ({limit.reason}). "
            "The search is for the failure of the nearest stack that installs."
        )
    yield from summary.omissions(report.not_honoured)
    if report.culprits:
        rate = report.rate
        often = f"; bad stacks failed {rate.failures} of {count(rate.runs, 'run')}"
        flaky = ", so it is flaky" if rate.failures < rate.runs else ""
        percent = math.floor(report.confidence * 1000 + 1e-6) / 10
        yield f"Confidence {percent:g}%{often + flaky if rate.runs else ''}."
        if rare := report.background:
            yield (
                f"Good stacks show the failure too, in {rare.failures} of {rare.runs} runs. "
                "What is blamed is where it becomes frequent."
            )
        elif rate.runs and (passes := min(c.good_runs for c in report.culprits)):
            missed = math.ceil(100 * (1 - 0.05 ** (1 / passes)))
            yield (
                "That assumes that bad stacks fail about equally often. The nearest good one had "
                f"{count(passes, 'run')}, which could miss a rate below {missed}% (--repeat)."
            )
    if metric := report.metric:
        good, margin, noise = (
            _number(n, metric) for n in (metric.good, metric.margin, metric.noise)
        )
        way = {1: "above", -1: "below", 0: "from"}[metric.direction]
        yield f"Bad means {metric.name} more than {margin} {way} {good}; the noise is {noise}."
    if report.cleared:
        yield f"Cleared: {_names(list(map(_name, report.cleared)))}."
    if report.not_separated:
        stuck = _names(list(map(_name, report.not_separated)))
        tried = "" if axes.is_whole_environment(report.bad) else " could not be put back beside it,"
        yield f"Moved with it,{tried} and so not cleared: {stuck}."
    for suspect in report.suspects:
        yield f"Not cleared: {_name(suspect.axis)}, since {suspect.reason.rstrip('.')}."
    yield from _not_judged(report.untested_because)
    if _is_hidden_by_another_failure(report, run):
        yield "If that is the same failure in other words, --match can name both."


def _not_judged(reasons: Mapping[str, str]) -> Iterator[str]:
    for reason in list(dict.fromkeys(reasons.values()))[:_MOST_COLUMNS]:
        yield f"Not judged: {_names([v for v in reasons if reasons[v] == reason])} ({reason})."


def _is_hidden_by_another_failure(report: BisectReport, run: Run) -> bool:
    """Return whether a value was not judged because it failed, though not in the way sought."""
    # Where good stacks show the failure too, a flaky one may be unjudged for its rate alone.
    statuses = (Status.FAIL,) if report.background else (Status.FAIL, Status.FLAKY)
    failed = {result.id for result in run.results if result.status in statuses}
    reasons = set(report.untested_because.values())
    return any(probe.result in failed and probe.reason in reasons for probe in report.probes)


def _culprit(culprit: Culprit, several: bool) -> Iterator[Block]:
    name = _name(culprit.axis)
    lines = [f"About {name} {culprit.bad}:"] if several else []
    if culprit.subject:
        later = culprit.good if culprit.direction == "fixed" else culprit.bad
        yield Code(f"Commit {later}:", [culprit.subject])
    if culprit.carrier and not axes.of(culprit.carrier).brings_packages:
        lines.append(f"{name} came along with {_name(culprit.carrier)}.")
    if culprit.partners:
        lines.append(f"It fails only together with {', '.join(map(_name, culprit.partners))}.")
    yield Code(" ".join([*lines, f"The failure ({culprit.kind}):"]), [culprit.root or ""])
    if tests := culprit.tests:
        verb = "fixes" if culprit.direction == "fixed" else "breaks"
        yield Code(f"It {verb} {count(len(tests), 'test')}:", suites.id_lines(tests))
    if reworded := culprit.reworded:
        where = f"After {name} {reworded.last}, from {reworded.first} on"
        yield Code(f"{where}, the same call raises it in other words:", [reworded.root or ""])
    if history := list(_history(culprit)):
        yield Text(history)
    if changed := culprit.changed:
        rows = [[_name(change.axis), change.good, change.bad] for change in changed]
        yield Table(["also changed", f"at {culprit.good}", f"at {culprit.bad}"], rows)
    else:
        yield Text(["No other version differs between their locks."])
    if caveat := axes.of(culprit.axis).caveat:
        yield Text([caveat])
    if culprit.compare:
        yield Link("Upstream changes", culprit.compare)
    yield Code("To repeat it, good and then bad:", [culprit.good_command, culprit.bad_command])


def _history(culprit: Culprit) -> Iterator[str]:
    """Say what is known of fixes before the culprit, and between it and the bad end."""
    if earlier := culprit.earlier_breaks:
        yield f"The same failure began before at {_names(earlier)}, and was fixed in between."
    if not (unseen := culprit.unseen_after):
        return
    values = f"{count(unseen, 'value')} between it and the bad end"
    if unjudged := culprit.unjudged_samples:
        yield (
            "It may have been fixed and broken again later, since not every sample after it could "
            f"be judged. That leaves {values}."
        )
        yield from _not_judged(unjudged)
    elif culprit.sampled:
        yield f"Samples after it all have the failure. That leaves {values}; --all tests them."
    else:
        yield (
            f"Whether the failure goes and comes back in the {values} was not looked for, since "
            "each costs too much to install; --all tests them."
        )


def _number(value: float | None, metric: MetricLimit) -> str:
    if value is None:
        return "not finite"
    if metric.name == "memory":
        return rough_size(value)
    return f"{value:.2f} s" if metric.name == "seconds" else f"{value:.9g}"


def _probes(report: BisectReport) -> Iterator[Block]:
    probes, metric = report.probes, report.metric
    named = axes.ordered({axis for probe in probes for axis in probe.asked})
    varying = [a for a in named if len({probe.stack.get(a) for probe in probes}) > 1]
    first = {*report.bad, *(culprit.axis for culprit in report.culprits)}
    columns = [axis for axis in varying if axis in first][:_MOST_COLUMNS] or named[:1]
    notes: dict[str | None, int] = {}

    def verdict(probe: TriedStack) -> str:
        if probe.state != "untested":
            return probe.state
        return f"not judged [{notes.setdefault(probe.reason, len(notes) + 1)}]"

    def swapped(probe: TriedStack) -> str:
        others = [a for a in varying if a in probe.asked and a not in columns]
        if len(others) > 1:
            return f"{len(others)} others"
        return "".join(f"{_name(axis)} {probe.stack.get(axis)}" for axis in others)

    def seen(probe: TriedStack) -> str:
        if metric and (probe.state != "untested" or probe.value is not None):
            return f"{_number(probe.value, metric)} ({count(probe.runs, 'run')})"
        if metric:
            return UNKNOWN
        return f"{probe.failures} of {probe.runs}" if probe.runs else UNKNOWN

    table = {
        **{_name(a): [probe.stack.get(a, UNKNOWN) for probe in probes] for a in columns},
        "swapped in": list(map(swapped, probes)),
        "median" if metric else "failed": list(map(seen, probes)),
        "verdict": list(map(verdict, probes)),
        "show": [probe.result for probe in probes],
    }
    table = {heading: cells for heading, cells in table.items() if any(cells)}
    if table:
        yield Table(list(table), list(zip(*table.values(), strict=True)))
    if notes:
        yield Text([f"[{number}] {text}" for text, number in notes.items()])
