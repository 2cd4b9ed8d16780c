"""The text that `torchmatrix show` prints for one result."""

import dataclasses
from collections import deque
from pathlib import Path

from torchmatrix import axes
from torchmatrix.diagnose import stacks
from torchmatrix.model.results import Result, Run
from torchmatrix.report import diagnosis, suites, summary
from torchmatrix.report.document import LogPath
from torchmatrix.report.terminal import table
from torchmatrix.store.privacy import private_path
from torchmatrix.util.text import one_line, printable
from torchmatrix.util.units import rough_size

_LOG_LINES = 60


def render(result: Result, run: Run, log: Path | None, log_path: LogPath = Path) -> str:
    """Return a result's status, tests, versions, lock, end of log and the command that repeats it.

    `log_path` says where the store keeps the result's artifacts.
    """
    ran = result.status.ran
    facts = {
        "workload": result.workload,
        "status": f"{result.status}{' (known failure)' if result.expected else ''}",
        "holds": suites.selection(result),
        "suite": result.tests and suites.counts(result.tests),
        "kind": result.kind,
        "root": result.root,
        "test": result.test,
        "surfaced at": result.place,
        "raised in": result.raised_in,
        "rank": None if result.rank is None else str(result.rank),
        "signal": result.signal,
        "reason": result.reason,
        "next": result.next_step,
        "runs": ran and f"{result.runs}, of which {result.failures} failed",
        "ran on": ran and f"{result.device}, tier {result.tier}",
        "date": result.date + (" (reused)" if result.reused else ""),
        "seconds": result.seconds,
        "memory": result.peak_memory and f"{rough_size(result.peak_memory)} at the peak",
        "metrics": ", ".join(f"{name}={value}" for name, value in result.metrics.items()),
        "not read": "; ".join(result.unread_metrics),
        "glibc from": result.glibc_origin,
    }
    versions = [
        [axis, *(side.get(axis) or "-" for side in (result.asked, result.stack, result.loaded))]
        for axis in axes.ordered({*result.stack, *result.asked})
    ]
    blocks = [
        "\n".join(
            [f"Result {result.id}", *summary.heading(dataclasses.replace(run, results=(result,)))]
        ),
        table([[name, str(value)] for name, value in facts.items() if value]),
        table(versions, ["axis", "asked", "resolved", "loaded"]),
    ]
    if result.tests:
        blocks += suites.listing(result.tests)
    if result.artifacts:
        kept = [[one_line(p), private_path(log_path(n))] for p, n in result.artifacts.items()]
        blocks.append(table(kept, ["artifact", "kept as"]))
    if result.followed:
        lines = (f"  {diagnosis.place(each)}: {each['root']}" for each in result.followed)
        blocks.append("\n".join(["Other errors in the log:", *lines]))
    if result.stacks:
        blocks.append("\n".join(stacks.text(result.stacks, every_thread=False)))
    if lock := result.lock:
        rows = [
            [p.name, p.version + (" (newer)" if p.name in lock.late else ""), p.sha256[:12]]
            for p in lock.packages
        ]
        blocks.append(f"Lock {lock.id}, as of {lock.as_of or 'an unknown date'} ({lock.policy})")
        blocks += [table(rows, ["package", "version", "sha256"])] if rows else []
    if log:
        blocks.append(_log(log))
    return printable("\n\n".join([*blocks, f"To repeat it:\n  {result.command}"])) + "\n"


def _log(path: Path) -> str:
    try:
        with path.open(encoding="utf-8", errors="replace") as stream:
            numbered = deque(enumerate(stream, 1), _LOG_LINES)
    except OSError as error:
        return f"Log {private_path(path)}: {error.strerror}"
    total = numbered[-1][0] if numbered else 0
    part = f", last {_LOG_LINES} of {total} lines (--log prints all)" if total > _LOG_LINES else ""
    return "\n".join(
        [f"Log {private_path(path)}{part}", *(f"  {line.rstrip()[:1000]}" for _, line in numbered)]
    )
