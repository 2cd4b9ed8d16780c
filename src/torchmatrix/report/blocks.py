"""The parts of a report in prose, which each format draws in its own way. All hold plain text."""

import re
from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Headline:
    """The answer in one line."""

    line: str


@dataclass(frozen=True)
class Text:
    """Short paragraphs."""

    lines: Sequence[str]


@dataclass(frozen=True)
class Table:
    """Rows of words."""

    titles: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Code:
    """Lines to be read or copied exactly."""

    title: str
    lines: Sequence[str]


@dataclass(frozen=True)
class Link:
    """Only a plain web address becomes a link, since an imported run can hold any text."""

    title: str
    url: str

    @property
    def is_safe(self) -> bool:
        """Whether it may be drawn as a link."""
        return bool(re.fullmatch(r"https?://[\w./:%+~@=?#-]+", self.url, re.ASCII))


Block = Headline | Text | Table | Code | Link
