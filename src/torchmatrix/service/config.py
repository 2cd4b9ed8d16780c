"""What a server was started with. Its workers get the same."""

from dataclasses import dataclass

from torchmatrix.analysis.pipeline import Request

MAX_BODY_BYTES = 16 * 1024
MAX_REPEAT = 30


@dataclass(frozen=True)
class Limits:
    """Jobs that are waiting or running, and stacks in one job."""

    queue: int
    cells: int


@dataclass(frozen=True)
class Config:
    """`watch` is in seconds."""

    request: Request
    limits: Limits
    watch: float | None = None
