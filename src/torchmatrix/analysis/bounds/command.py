"""Running one search for bounds from start to end."""

import contextlib
import dataclasses

from torchmatrix.analysis import pipeline
from torchmatrix.analysis.bounds.anchor import Anchor, find_anchor
from torchmatrix.analysis.bounds.conclusion import bound_of
from torchmatrix.analysis.bounds.judge import Known, judge
from torchmatrix.analysis.bounds.lab import Lab
from torchmatrix.analysis.bounds.question import Question
from torchmatrix.analysis.bounds.sampling import Sampler
from torchmatrix.analysis.bounds.stacks import Stacks
from torchmatrix.model.reports.bounds import Bound, BoundsReport
from torchmatrix.model.reports.fields import Omission
from torchmatrix.model.results import Run
from torchmatrix.store import Store
from torchmatrix.util.progress import Progress


def run_bounds(question: Question, store: Store, progress: Progress) -> tuple[Run, BoundsReport]:
    """Search each dependency, and return the stored run of all stacks with the report."""
    plan, stacks = dataclasses.replace(question.plan, jobs=[question.first]), Stacks(question)
    bounds = [bound_of(dependency, {}, None) for dependency in question.dependencies]
    with (
        pipeline.started(plan, store, progress) as (record, runner),
        contextlib.closing(Lab(plan, record, runner, store, progress)) as lab,
    ):
        if anchor := find_anchor(question, stacks, lab) if bounds else None:
            anchor, bounds = around(anchor, question, stacks, lab)
        reason = _why_no_anchor(question, lab) if bounds and not anchor else None
    run = store.run(record.id)
    left_out = [*question.not_honoured, *(e for result in run.results for e in result.left_out)]
    entries = [*run.not_honoured, *(each.to_json() for each in dict.fromkeys(left_out))]
    store.add_run(run := dataclasses.replace(run, not_honoured=entries))
    return run, BoundsReport(
        project=question.project.locked.name,
        bounds=bounds,
        anchor=anchor.result.id if anchor else None,
        reason=reason,
        known_failures=sorted(anchor.known.excused) if anchor else [],
        held=dict(question.held),
        not_honoured=[Omission(**entry) for entry in entries],
        incomplete=run.exit_code == 3,
    )


def exit_code(report: BoundsReport) -> int:
    """Return 3 if the answer is incomplete, 1 unless every declared range holds, and else 0."""
    if report.incomplete:
        return 3
    return int(not all(b.lowest if b.declared is None else b.holds for b in report.bounds))


def around(
    anchor: Anchor, question: Question, stacks: Stacks, lab: Lab
) -> tuple[Anchor, list[Bound]]:
    """Return the bounds with their anchor. If a better anchor turns up, the search starts anew."""
    sampler, bounds = Sampler(stacks, lab, anchor), []
    for dependency in question.dependencies:
        samples = sampler.samples(dependency)
        if sampler.better:
            return around(sampler.better, question, stacks, lab)
        is_complete = not any(
            sample.is_declared and sample.result in lab.errors for sample in samples.values()
        )
        bounds.append(bound_of(dependency, samples, sampler.start(dependency), is_complete))
    return anchor, bounds


def _why_no_anchor(question: Question, lab: Lab) -> str:
    first = lab.test(question.first)
    why = judge(first.trials, Known())[1]
    return f"with the newest releases that it allows (result {first.result.id}): {why}"
