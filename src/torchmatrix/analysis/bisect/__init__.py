"""The `bisect` command, which runs `analysis.search` on real stacks and stores the results.

`setup` turns the flags into a question, `lab` installs and runs the stacks that the search asks
for, and `command` ties them together. The next version to test is chosen in
`analysis.search.next_version`, and the answer is checked in `analysis.verdict_checks.bisect`.
"""

from torchmatrix.analysis.bisect.command import exit_code, run_bisect
from torchmatrix.analysis.bisect.flags import SearchFlags
from torchmatrix.analysis.bisect.setup import prepare

__all__ = ["SearchFlags", "exit_code", "prepare", "run_bisect"]
