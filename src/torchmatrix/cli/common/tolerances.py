"""The options of `upgrade` and `compare` that say how much may change."""

from typing import Annotated

from typer import Option

from torchmatrix.report.names import Format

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
