"""Searching back in time for a stack that works, when the user knows none."""

import contextlib
from collections.abc import Sequence

from torchmatrix import axes
from torchmatrix.analysis.search import ends
from torchmatrix.analysis.search.evidence import ROUGHLY
from torchmatrix.analysis.search.lab import Lab, Stack
from torchmatrix.analysis.search.ledger import Ledger
from torchmatrix.analysis.search.question import Question, Stopped


def find_good(lab: Lab, question: Question, earlier: Sequence[Stack]) -> Stack:
    """Return the first of these ever older stacks that passes, to be the good end of a search.

    If none does, this is the oldest that has the bad end's failure. The search then says why there
    is nothing to bisect.
    """
    oldest_bad = earlier[0]
    with contextlib.suppress(Stopped):
        look = ends.first_look(Ledger(lab, question.max_runs), question)
        evidence = ends.check_bad_end(look, question)
        for stack in earlier:
            state = evidence.fails(stack, ROUGHLY)
            if state is False:
                return stack
            oldest_bad = stack if state else oldest_bad
            lab.ruled_out(f"as of {axes.date(stack)}: {evidence.state(stack)}; going further back")
    return oldest_bad
