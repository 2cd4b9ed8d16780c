"""Reading how much a metric or a time may change in an upgrade."""

from torchmatrix.analysis.bisect.flags import parse_tolerance
from torchmatrix.analysis.upgrade.sides import Limits
from torchmatrix.util.errors import UsageError


def parse_limits(drift: str | None, slowdown: str | None) -> Limits:
    """Read the values of --tolerance and --max-slowdown."""
    if slowdown is not None and not slowdown.strip().endswith("%"):
        raise UsageError(f"--max-slowdown {slowdown!r} is not a percentage", "write it like 20%")
    share = parse_tolerance(slowdown, "")
    return Limits(parse_tolerance(drift, ""), share.amount if share else None)
