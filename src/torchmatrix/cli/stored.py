"""`report` and `show`, which read the store."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from torchmatrix.cli import options as o
from torchmatrix.cli import output
from torchmatrix.errors import UsageError
from torchmatrix.report.names import BY_SUFFIX, Format
from torchmatrix.text import printable

if TYPE_CHECKING:
    from torchmatrix.results import Result, Run


def report(
    runs: Annotated[
        list[str] | None,
        Argument(metavar="[RUN]...", help="The latest unless given. Several, or all, are merged."),
    ] = None,
    style: Annotated[
        Format | None, Option("--format", "-f", help="As -o's suffix says, or else terminal.")
    ] = None,
    path: Annotated[Path | None, Option("--output", "-o", help="Write to this file.")] = None,
    update: Annotated[
        Path | None, Option(metavar="FILE", help="Put Markdown between this file's markers.")
    ] = None,
    marker: Annotated[
        str, Option(metavar="NAME", help="Which markers, if there are several.")
    ] = "",
    step_summary: Annotated[
        bool, Option("--step-summary", help="Also add it to GitHub's step summary.")
    ] = False,
    check: Annotated[
        bool, Option("--check", help="Exit with 1 unless it is whole and all as expected.")
    ] = False,
    results: o.Results = Path("results"),
    as_json: o.Json = False,
) -> None:
    """Print or publish a stored run, bisect or upgrade."""
    from torchmatrix.merge import chosen_run
    from torchmatrix.report import embed, verdict
    from torchmatrix.store import Store

    if update and (path or as_json or style not in (None, Format.MARKDOWN)):
        raise UsageError("--update writes Markdown into that file", "leave out -o and --format")
    if marker and not update:
        raise UsageError("--marker goes with --update")
    style = style or BY_SUFFIX.get(path.suffix.lower() if path else "", Format.TERMINAL)
    style = Format.MARKDOWN if update else Format.JSON if as_json else style
    with contextlib.closing(Store(results, create=False)) as store:
        run = chosen_run(store, runs or ())
    if step_summary and not output.add_to_step_summary(run, store):
        raise UsageError("GITHUB_STEP_SUMMARY is not set", "GitHub Actions sets it for each step")
    text = output.render_run(run, store, style, path is None)
    if update:
        text = embed.between_markers(update, "".join(text), marker)
    output.write(text, update or path)
    raise Exit(int(check and not verdict.verdict(run).clean))


def show(
    result: Annotated[
        str | None, Argument(help="RUN.N as in a footnote, N of the latest run, or a run's id.")
    ] = None,
    workloads: o.Workloads = None,
    axes: Annotated[
        list[str] | None, Option("--axis", "-a", metavar="AXIS=V", help="Only with this value.")
    ] = None,
    log: Annotated[bool, Option("--log", help="Print only the whole log.")] = False,
    lock: Annotated[bool, Option("--lock", help="Print only the lock, for `run --lock`.")] = False,
    results: o.Results = Path("results"),
    as_json: o.Json = False,
) -> None:
    """Print one result: its log, lock, loaded versions, and the command that repeats it.

    Of several that match, it is the first failure, or else the first.
    """
    from torchmatrix.report import detail, document
    from torchmatrix.store import Store

    run_id, _, number = (result or "").partition(".")
    if run_id.isdigit() and len(run_id) < 7 and not number:
        run_id, number = "", run_id
    with contextlib.closing(Store(results, create=False)) as store:
        run = store.run(run_id or None)
    chosen = _choose(run, number, workloads or [], axes or [])
    path = store.log_path(chosen.log) if chosen.log else None
    if (log and not path) or (lock and not chosen.lock):
        raise UsageError(
            f"result {chosen.id} has no {'log' if log else 'lock'}", chosen.reason or ""
        )
    if log and path:
        output.write(printable(path.read_text(encoding="utf-8", errors="replace")))
    elif lock and chosen.lock:
        output.write(document.dump(chosen.lock.to_json()))
    elif as_json:
        output.write(document.dump(document.result_document(chosen, run, store.log_path)))
    else:
        output.write(detail.render(chosen, run, path))


def _choose(run: "Run", number: str, workloads: list[str], assignments: list[str]) -> "Result":
    from torchmatrix.cli.bars import Lines
    from torchmatrix.spec import spelling
    from torchmatrix.spec.rules import Rule

    values = {axis: tuple(texts) for axis, texts in map(spelling.parse_assignment, assignments)}
    rule = Rule(values, tuple(workloads))
    matching = [
        result
        for result in run.results
        if number in ("", result.id.partition(".")[2])
        and rule.matches(result.asked, result.stack, result.workload)
    ]
    if not matching:
        raise UsageError(
            f"no such result among the {len(run.results)} of run {run.id}",
            "`torchmatrix report` shows its workloads and axes",
        )
    if len(matching) > 1:
        Lines().note(f"{len(matching)} results match; narrow them with -w, -a or a result's id")
    return min(matching, key=lambda r: (not r.status.failed, r.expected, r.log is None))
