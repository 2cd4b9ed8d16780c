"""The bisection algorithm, which sends stacks to a `Lab` and reads the trials that come back.

It installs and runs nothing itself. A search goes through these modules:

- `verdict` has the entry point, `search`.
- `ends` checks that the bad end shows a failure and that the good end does not.
- `reduce` finds which of the axes that differ cause the failure.
- `next_version` bisects one axis: the next version to test is chosen there.
- `packages` finds the package to blame between two whole environments.
- `blame` combines the last three, and `inquiry` repeats that until the answer is sure enough.
- `way_out` looks for the pins, or the later release, with which a bad environment passes.

The answer is then checked by separate code, in `torchmatrix.analysis.verdict_checks`.
"""

from torchmatrix.analysis.search.lab import Change, Lab, Stack
from torchmatrix.analysis.search.question import Answer, Culprit, Question, Verdict
from torchmatrix.analysis.search.verdict import search

__all__ = ["Answer", "Change", "Culprit", "Lab", "Question", "Stack", "Verdict", "search"]
