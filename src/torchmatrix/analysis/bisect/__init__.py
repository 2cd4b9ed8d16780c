"""The search of `torchmatrix.search`, on real stacks and the result store."""

from torchmatrix.analysis.bisect.command import exit_code, run_bisect
from torchmatrix.analysis.bisect.flags import SearchFlags
from torchmatrix.analysis.bisect.setup import prepare

__all__ = ["SearchFlags", "exit_code", "prepare", "run_bisect"]
