"""Find shell operators among the words of a command that no shell will read."""

import itertools
import re
import shlex
import shutil
from collections.abc import Sequence

from torchmatrix.util.errors import UsageError

_CONDITIONS = ("&&", "||")
SEPARATORS = (*_CONDITIONS, ";", "|", "|&", "&")
_REDIRECTION = re.compile(r"[12&]?>>?|<")
# These programs read such words themselves.
_WITH_OPERATORS = ("expr", "test", "[")
_FIND_ACTIONS = ("-exec", "-execdir", "-ok", "-okdir")
_PROGRAM = re.compile(r"(python|pytest|torchrun)[\d.]*|\./.+")


def refuse_operators(words: Sequence[str], *, quoted: bool = False) -> None:
    """Refuse `a && b` as a list, which would pass without running b.

    With `quoted` the words have come through the user's own shell, so an operator among them is
    probably meant as text.
    """
    found = _operators(words, quoted)
    if not found:
        return
    line = " ".join(
        word if position in found or word == "2>&1" else shlex.quote(word)
        for position, word in enumerate(words)
    )
    raise UsageError(
        f"the command has {words[found[0]]!r}, but it does not run in a shell",
        f"make the command: sh -c {shlex.quote(line)}; "
        f"or, if the program is to get that word, the text: {shlex.join(words)}",
    )


def _operators(words: Sequence[str], quoted: bool) -> list[int]:
    """Return the positions of the words that were meant for a shell."""
    found, in_action = [], False
    for position, (word, following) in enumerate(itertools.pairwise(words)):
        if in_action or word in _FIND_ACTIONS:
            in_action = word not in (";", "+")
            continue
        # In `--separator ";" --quiet` or `1 "<" 2`, neither a command nor a file follows.
        if not position or re.match(r"-|[\d.]+$", following):
            continue
        is_value = quoted or words[0] in _WITH_OPERATORS
        if word in _CONDITIONS:
            meant = True
        elif word in SEPARATORS:
            meant = _is_program(following) or not (is_value or words[position - 1].startswith("-"))
        else:
            meant = bool(_REDIRECTION.fullmatch(word)) and not is_value
        if meant:
            found.append(position)
    return found


def _is_program(word: str) -> bool:
    return bool(_PROGRAM.fullmatch(word) or ("\0" not in word and shutil.which(word)))
