"""Checking each verdict against the recorded trials before it is reported.

`bisect` checks the answer of a bisect, `upgrade` checks the verdicts `safe` and `fixed`, and
`passes` checks a pass before it is shown as green or recommended.

The checks read trials and results, and share no logic with the search or the sorting that reached
the verdict. A verdict that lacks its evidence is downgraded, and the missing piece is named.
"""

from torchmatrix.analysis.verdict_checks.bisect import Records, checked_answer
from torchmatrix.analysis.verdict_checks.passes import doubt_about_pass, doubt_about_recommending
from torchmatrix.analysis.verdict_checks.upgrade import doubt_about_fix, doubts_about_safety

__all__ = [
    "Records",
    "checked_answer",
    "doubt_about_fix",
    "doubt_about_pass",
    "doubt_about_recommending",
    "doubts_about_safety",
]
