"""`torchmatrix show` prints one stored result."""

import contextlib
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from torchmatrix.cli.common import options as o
from torchmatrix.cli.common import output
from torchmatrix.util.errors import UsageError
from torchmatrix.util.text import printable

if TYPE_CHECKING:
    from torchmatrix.model.results import Result, Run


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
        output.write(detail.render(chosen, run, path, store.log_path))


def _choose(run: "Run", number: str, workloads: list[str], assignments: list[str]) -> "Result":
    from torchmatrix.axes import spelling
    from torchmatrix.cli.common.progress import Lines
    from torchmatrix.definition.rules import Rule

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
