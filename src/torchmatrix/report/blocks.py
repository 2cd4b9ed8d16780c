"""The parts of a report in prose, which each format draws in its own way. All hold plain text."""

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
    """The URL is one of ours, never the user's text."""

    title: str
    url: str


Block = Headline | Text | Table | Code | Link
