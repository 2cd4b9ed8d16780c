"""The names of the report formats. The command line needs them before it loads any report."""

import enum


class Format(enum.StrEnum):
    """A format that a report can be written in."""

    TERMINAL = "terminal"
    MARKDOWN = "markdown"
    HTML = "html"
    JSON = "json"
    CSV = "csv"
    JUNIT = "junit"
    BADGE = "badge"


BY_SUFFIX = {
    ".md": Format.MARKDOWN,
    ".html": Format.HTML,
    ".htm": Format.HTML,
    ".json": Format.JSON,
    ".csv": Format.CSV,
    ".xml": Format.JUNIT,
    ".svg": Format.BADGE,
}
