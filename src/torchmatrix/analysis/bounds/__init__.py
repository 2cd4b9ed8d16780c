"""Finding the lowest and the highest release of each dependency on which a workload passes.

- `question` reads what the project declares, and `stacks` resolves the stacks that test a release.
- `lab` runs those stacks, and `judge` says what their trials show.
- `anchor` finds a stack that passes, and `sampling` judges other releases against it.
- `search` chooses the releases to try, and `conclusion` draws the bounds from them.
"""

from torchmatrix.analysis.bounds.command import exit_code, run_bounds
from torchmatrix.analysis.bounds.question import question_of

__all__ = ["exit_code", "question_of", "run_bounds"]
