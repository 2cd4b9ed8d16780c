"""A verdict is a claim. This package says what evidence each claim needs, and checks for it.

It reads trials and results, and shares no logic with the search or the sorting that made the claim.
A claim that lacks its evidence is downgraded, and the missing piece is named.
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
