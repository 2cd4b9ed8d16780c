"""Running one bisect from start to end, checking its answer, and storing it as a run."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from torchmatrix.analysis import pipeline
from torchmatrix.analysis.bisect import stand_ins
from torchmatrix.analysis.bisect.searches import Searches
from torchmatrix.analysis.bisect.setup import Setup
from torchmatrix.analysis.bisect.suites import SuiteSearch
from torchmatrix.analysis.search import Verdict
from torchmatrix.environments.resolve.recipe import Job
from torchmatrix.model.reports.fields import to_json
from torchmatrix.model.results import NotHonoured, Run, Status
from torchmatrix.store import Store
from torchmatrix.util.progress import Progress


def run_bisect(
    plan: pipeline.Plan, setups: Sequence[Setup], store: Store, progress: Progress
) -> Run:
    """Search with the setups, following the tests that newly fail if the workload is a suite."""
    jobs = _ends(setups[0])
    with pipeline.started(dataclasses.replace(plan, jobs=jobs), store, progress) as (run, runner):
        record = dataclasses.replace(run, planned=0)
        with contextlib.closing(Searches(record, runner, store, progress)) as searches:
            setups, stood_in = _on_best_neighbours(searches, setups)
            ends = _ends(setups[0])
            sides = {"--good": ends[:1], "--bad": ends[1:]}
            left_out = plan.files.not_honoured(sides, run.host["driver"])
            left_out += plan.files.not_honoured({"-a": ends}, run.host["driver"])
            named = {each.what for each in stood_in}
            searches.leave_out([*stood_in, *(each for each in left_out if each.what not in named)])
            report = SuiteSearch(searches, setups).report() or searches.report(setups)
    record = searches.shared.record
    if report.way_out:
        path = store.folder / "constraints" / f"{record.id}.txt"
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(f"{line}\n" for line in report.way_out.constraints), "utf-8")
        shown = path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path
        way_out = dataclasses.replace(report.way_out, file=str(shown))
        report = dataclasses.replace(report, way_out=way_out)
    store.add_run(dataclasses.replace(record, bisect=to_json(report)))
    return store.run(record.id)


def _ends(setup: Setup) -> list[Job]:
    return [setup.resolver.job(end) for end in (setup.question.good, setup.question.bad)]


def _on_best_neighbours(
    searches: Searches, setups: Sequence[Setup]
) -> tuple[Sequence[Setup], list[NotHonoured]]:
    """Test the stand-ins for the ends' glibcs, and choose those that behave as was said."""
    first = setups[0]
    if not first.stand_ins:
        return setups, []
    status_of = stand_ins.tried(searches.lab(first))
    stood_in = list(stand_ins.outcomes(first.question, first.stand_ins, status_of))

    def fit(choice: Sequence[Setup]) -> tuple[bool, bool]:
        question = choice[0].question
        return status_of(question.good) is Status.PASS, status_of(question.bad) is not Status.PASS

    return max([setups, *first.alternatives], key=lambda choice: sum(fit(choice))), stood_in


def exit_code(run: Run) -> int:
    """Return 3 if the answer is incomplete, 0 if a culprit was found, and otherwise 1.

    An answer is incomplete after an error of torchmatrix or its services, or if there is no culprit
    and a trial did not use the GPU that --device gpu asked for.
    """
    document = run.bisect or {}
    if document["verdict"] == Verdict.FOUND:
        return 3 if document["incomplete"] else 0
    lacking = run.device == "gpu" and any(result.missed_gpu for result in run.results)
    return 3 if document["incomplete"] or lacking else 1
