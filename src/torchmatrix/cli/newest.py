"""`torchmatrix newest` finds the newest stack that is known to pass."""

import contextlib
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from torchmatrix.cli.common import options as o
from torchmatrix.cli.common import output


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
    from torchmatrix.analysis.newest import candidates
    from torchmatrix.axes import spelling
    from torchmatrix.definition.rules import Rule
    from torchmatrix.report import document, pins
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
