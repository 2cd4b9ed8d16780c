"""The search of `torchmatrix.search`, on real stacks and the result store."""

from torchmatrix.bisect.command import exit_code, run_bisect
from torchmatrix.bisect.flags import SearchFlags
from torchmatrix.bisect.setup import prepare

__all__ = ["SearchFlags", "exit_code", "prepare", "run_bisect"]
