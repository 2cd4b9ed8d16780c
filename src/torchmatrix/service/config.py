"""The settings that a server was started with. Its workers get the same ones."""

from dataclasses import dataclass

from torchmatrix.analysis.pipeline import Request

MAX_BODY_BYTES = 16 * 1024
MAX_REPEAT = 30


@dataclass(frozen=True)
class Limits:
    """The most jobs that may be waiting or running, and the most stacks that one job may have."""

    queue: int
    cells: int


@dataclass(frozen=True)
class Config:
    """The settings of a server. `watch` is the time between looks at the index, in seconds."""

    request: Request
    limits: Limits
    watch: float | None = None
