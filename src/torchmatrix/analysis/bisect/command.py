"""Running one bisect from start to end, checking its answer, and storing it as a run."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from torchmatrix.analysis import pipeline
from torchmatrix.analysis.bisect.searches import Searches
from torchmatrix.analysis.bisect.setup import Setup
from torchmatrix.analysis.bisect.suites import SuiteSearch
from torchmatrix.analysis.search import Verdict
from torchmatrix.model.reports.fields import to_json
from torchmatrix.model.results import Run
from torchmatrix.store import Store
from torchmatrix.util.progress import Progress


def run_bisect(
    plan: pipeline.Plan, setups: Sequence[Setup], store: Store, progress: Progress
) -> Run:
    """Search with the setups, following the tests that newly fail if the workload is a suite."""
    first = setups[0]
    ends = [first.resolver.job(end) for end in (first.question.good, first.question.bad)]
    with pipeline.started(dataclasses.replace(plan, jobs=ends), store, progress) as (run, runner):
        jobs = {"--good": ends[:1], "--bad": ends[1:]}
        left_out = plan.files.not_honoured(jobs, run.host["driver"])
        left_out += plan.files.not_honoured({"-a": ends}, run.host["driver"])
        record = dataclasses.replace(run, planned=0)
        with contextlib.closing(Searches(record, runner, store, progress, left_out)) as searches:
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


def exit_code(run: Run) -> int:
    """Return 0 if a culprit was found, 3 if the answer is incomplete, and otherwise 1.

    An answer is incomplete after an error of torchmatrix or its services, or if --device gpu was
    given and a trial did not use a GPU.
    """
    document = run.bisect or {}
    if document["verdict"] == Verdict.FOUND:
        return 0
    lacking = run.device == "gpu" and any(result.missed_gpu for result in run.results)
    return 3 if document["incomplete"] or lacking else 1
