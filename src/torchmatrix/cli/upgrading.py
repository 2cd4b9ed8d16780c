"""`upgrade`, `compare` and `newest`: which stack to move to, and whether that is safe."""

import contextlib
import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from torchmatrix.cli import options as o
from torchmatrix.cli import output
from torchmatrix.cli.testing import takes_request
from torchmatrix.errors import UsageError
from torchmatrix.report.names import Format

if TYPE_CHECKING:
    from torchmatrix.pipeline import Request
    from torchmatrix.upgrade.sorting import Limits

Drift = Annotated[
    str | None,
    Option("--tolerance", metavar="5%|N", help="More drift in a METRIC is a regression."),
]
Slowdown = Annotated[
    str | None,
    Option(
        "--max-slowdown",
        metavar="20%",
        help="More slowdown is a regression, in time or in a METRIC that has a direction.",
    ),
]
Style = Annotated[Format, Option("--format", "-f")]


def _limits(drift: str | None, slowdown: str | None) -> "Limits":
    from torchmatrix.bisect.flags import parse_tolerance
    from torchmatrix.upgrade.sorting import Limits

    if slowdown is not None and not slowdown.strip().endswith("%"):
        raise UsageError(f"--max-slowdown {slowdown!r} is not a percentage", "write it like 20%")
    share = parse_tolerance(slowdown, "")
    return Limits(parse_tolerance(drift, ""), share.amount if share else None)


@takes_request
def upgrade(
    request: "Request",
    before: Annotated[
        list[str] | None, Option("--from", metavar="AXIS=V|FILE", help="The stack that you have.")
    ] = None,
    after: Annotated[
        list[str] | None, Option("--to", metavar="AXIS=V|FILE", help="What changes in it.")
    ] = None,
    bisect: Annotated[
        bool, Option("--bisect", help="Find the culprit of each regression.")
    ] = False,
    drift: Drift = None,
    slowdown: Slowdown = None,
    style: Style = Format.TERMINAL,
    as_json: o.Json = False,
) -> None:
    """Run the workloads before and after an upgrade, and say whether it is safe."""
    from torchmatrix import pipeline
    from torchmatrix.store import Store
    from torchmatrix.upgrade import command, document, pairs

    limits = _limits(drift, slowdown)
    with output.progress() as progress, pipeline.opened(request, progress) as plan:
        with progress.working("resolving"):
            ends = pairs.ends_of(plan, before or (), after or ())
            paired, coverage = pairs.pairs_of(plan, *ends)
        plan = dataclasses.replace(plan, coverage=coverage)
        with contextlib.closing(Store(request.results)) as store:
            finished = command.run_upgrade(plan, paired, ends, limits, bisect, store, progress)
    output.conclude(finished, store, "json" if as_json else style)
    raise typer.Exit(document.exit_code(finished.upgrade or {}))


def compare(
    before: Annotated[str, Argument(help="The id of the earlier run.")],
    after: Annotated[str, Argument(help="The id of the later run, or latest.")],
    drift: Drift = None,
    slowdown: Slowdown = None,
    results: o.Results = Path("results"),
    style: Style = Format.TERMINAL,
    as_json: o.Json = False,
) -> None:
    """Sort the results of two stored runs as `upgrade` does. It runs nothing."""
    from torchmatrix.report import document as as_text
    from torchmatrix.report import upgrade as report
    from torchmatrix.results import FORMAT
    from torchmatrix.store import Store
    from torchmatrix.upgrade import compare as comparison
    from torchmatrix.upgrade import document

    if style not in (Format.TERMINAL, Format.MARKDOWN, Format.JSON):
        raise UsageError(f"a comparison has no {style} form", "choose terminal, markdown or json")
    with contextlib.closing(Store(results, create=False)) as store:
        runs = store.run(before), store.run(after)
    if runs[0].id == runs[1].id:
        raise UsageError(f"both are run {runs[0].id}")
    found = comparison.compare(*runs, _limits(drift, slowdown))
    if as_json or style is Format.JSON:
        output.write(as_text.dump({"format": FORMAT, **found}))
    else:
        output.write(output.render_blocks(report.blocks(found), style))
    raise typer.Exit(document.exit_code(found))


def newest(
    constraints: Annotated[
        list[str] | None, Argument(metavar="[AXIS=V]...", help="Such as glibc=2.17 or 'torch<2.6'.")
    ] = None,
    more: Annotated[
        list[str] | None, Option("--axis", "-a", metavar="AXIS=V", help="The same.")
    ] = None,
    workloads: o.Workloads = None,
    device: Annotated[
        o.Device, Option(help="With gpu, a pass on the CPU does not count.")
    ] = o.Device.AUTO,
    results: o.Results = Path("results"),
    as_json: o.Json = False,
) -> None:
    """From stored results, the newest stack that passes everything, as pins ready to install."""
    from torchmatrix.newest import candidates
    from torchmatrix.report import document, pins
    from torchmatrix.spec import spelling
    from torchmatrix.spec.rules import Rule
    from torchmatrix.store import Store

    given = map(spelling.parse_assignment, [*(constraints or ()), *(more or ())])
    rule = Rule({axis: tuple(values) for axis, values in given}, tuple(workloads or ()))
    with contextlib.closing(Store(results, create=False)) as store:
        ranked, wanted = candidates(store.runs(), rule)
    missing = [
        name
        for name in rule.workloads
        if not any(name == w.split(" ")[0] or name == w for w in wanted)
    ]
    found = pins.document(ranked, [*wanted, *missing], device is o.Device.GPU)
    output.write(document.dump(found) if as_json else pins.render(found))
    raise typer.Exit(int(found["stack"] is None))
