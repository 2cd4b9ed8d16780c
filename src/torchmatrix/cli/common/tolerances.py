"""The options of `upgrade` and `compare` that say how much may change."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from torchmatrix.report.names import Format
from torchmatrix.util.errors import UsageError

if TYPE_CHECKING:
    from torchmatrix.analysis.upgrade.sorting import Limits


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


def parse_limits(drift: str | None, slowdown: str | None) -> "Limits":
    from torchmatrix.analysis.bisect.flags import parse_tolerance
    from torchmatrix.analysis.upgrade.sorting import Limits

    if slowdown is not None and not slowdown.strip().endswith("%"):
        raise UsageError(f"--max-slowdown {slowdown!r} is not a percentage", "write it like 20%")
    share = parse_tolerance(slowdown, "")
    return Limits(parse_tolerance(drift, ""), share.amount if share else None)
