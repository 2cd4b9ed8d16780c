"""The axes whose values are the tags, branches and commits of a repository."""

import re
from collections.abc import Sequence
from typing import Any

from torchmatrix.axes.base import Axis
from torchmatrix.axes.lookups import ResolvedEnd, SearchSpace
from torchmatrix.axes.words import LATEST, NONE
from torchmatrix.util.errors import UsageError

# A name of digits alone is more likely a dated tag, unless it is as long as the hash in a stack.
_COMMIT = re.compile(r"(?=.*[a-f])[0-9a-f]{7,40}|[0-9]{12}|[0-9]{40}")


class Git(Axis):
    """`git.NAME` is a package that is built from a repository."""

    is_software = True
    decides_lock = True
    is_optional = True
    default = NONE

    def parse(self, spelled: str) -> str:
        ref = spelled.strip()
        if ref.lower() in (NONE, LATEST):
            return ref.lower()
        if not re.fullmatch(r"\w[\w./@+~^-]*", ref) or ".." in ref:
            raise UsageError(f"{self.name}: {ref!r} is not a tag, branch or commit")
        return ref

    def matches(self, pattern: str, value: str | None, resolved: str | None) -> bool:
        commit = resolved or value or NONE
        return pattern in (value, commit) or _names_commit(pattern.lower(), commit.lower())

    def exact(self, end: ResolvedEnd) -> str | None:
        return NONE if end.spelled is None else end.value

    def between(self, good: str, bad: str, space: SearchSpace) -> Sequence[str]:
        return [good, bad] if NONE in (good, bad) else [good, *space.commits(), bad]

    def display(self, value: str, spelled: str) -> str:
        if not re.fullmatch(r"[0-9a-f]{12}", value):
            return super().display(value, spelled)
        by_name = spelled and not spelled.lower().startswith(value[:4])
        return f"{spelled} ({value[:7]})" if by_name else value[:7]

    def sort_key(self, value: str) -> Any:
        raise ValueError("commits are in the order of history, whatever their tags are called")


class Apex(Git):
    """`apex` is NVIDIA's repository, which needs no definition."""

    @property
    def title(self) -> str:
        return "Apex"


def _names_commit(pattern: str, value: str) -> bool:
    """Only a hash can be abbreviated. A tag or a branch has to be named in full."""
    hashes = re.fullmatch(r"[0-9a-f]{4,40}", pattern) and _COMMIT.fullmatch(value)
    return bool(hashes) and (value.startswith(pattern) or pattern.startswith(value))
