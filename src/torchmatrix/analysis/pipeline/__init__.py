"""The stages put together: a matrix is resolved to jobs, which are run and stored as results."""

from torchmatrix.analysis.pipeline.plan import Plan, Purpose, Request, opened, planned, resolved
from torchmatrix.analysis.pipeline.run import announcement, execute, result_of, start, started

__all__ = [
    "Plan",
    "Purpose",
    "Request",
    "announcement",
    "execute",
    "opened",
    "planned",
    "resolved",
    "result_of",
    "start",
    "started",
]
