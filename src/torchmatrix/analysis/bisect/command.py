"""Running one bisect from start to end, checking its answer, and storing it as a run."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from torchmatrix.analysis import pipeline, verdict_checks
from torchmatrix.analysis.bisect.document import ReportWriter
from torchmatrix.analysis.bisect.lab import StoreLab
from torchmatrix.analysis.bisect.progress import BisectProgress
from torchmatrix.analysis.bisect.setup import Setup
from torchmatrix.analysis.search import Answer, Verdict, search
from torchmatrix.analysis.search.earlier import find_good
from torchmatrix.model.reports.fields import to_json
from torchmatrix.model.results import Run
from torchmatrix.store import Store
from torchmatrix.util.progress import Progress

_END_AT_FAULT = {Verdict.NEVER_FAILS: "bad", Verdict.ALWAYS_FAILS: "good"}


def run_bisect(
    plan: pipeline.Plan, setups: Sequence[Setup], store: Store, progress: Progress
) -> Run:
    """Search with the first setup, check the answer, and return the stored run.

    The next setup is used only if holding Python constant may have changed how an end behaves.
    """
    first = setups[0]
    ends = [first.resolver.job(end) for end in (first.question.good, first.question.bad)]
    bisect_progress = BisectProgress(progress)
    with pipeline.started(dataclasses.replace(plan, jobs=ends), store, progress) as (run, runner):
        record = dataclasses.replace(run, planned=0)
        jobs = {"--good": ends[:1], "--bad": ends[1:]}
        left_out = plan.files.not_honoured(jobs, run.host["driver"])
        left_out += plan.files.not_honoured({"-a": ends}, run.host["driver"])
        for setup in setups:
            question = setup.question
            question = dataclasses.replace(
                question, max_runs=question.max_runs - bisect_progress.runs
            )
            with contextlib.closing(StoreLab(setup, record, runner, store, bisect_progress)) as lab:
                if setup.earlier:
                    good = find_good(lab, question, setup.earlier)
                    question = dataclasses.replace(question, good=good)
                    setup = dataclasses.replace(setup, question=question)
                answer = search(lab, question)
                ignored = (each for result in lab.results.values() for each in result.left_out)
                left_out = list(dict.fromkeys([*left_out, *ignored]))
                answer = verdict_checks.checked_answer(answer, question, lab, left_out)
            record = lab.record
            if not _may_be_python(answer, setup):
                break
            progress.note(
                f"{answer.verdict} on Python 3.{setup.resolver.python_near}; "
                "trying again with the Python that `run` gives each release"
            )
    if answer.verdict is Verdict.INCONCLUSIVE and bisect_progress.range:
        answer = dataclasses.replace(
            answer, reason=f"{answer.reason} So far: {bisect_progress.range}."
        )
    report = ReportWriter(setup, lab, answer, left_out).report()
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


def _may_be_python(answer: Answer, setup: Setup) -> bool:
    lacks_package = answer.failure and answer.failure.kind in ("missing-module", "missing-command")
    return _END_AT_FAULT.get(answer.verdict) in setup.displaced and not lacks_package
