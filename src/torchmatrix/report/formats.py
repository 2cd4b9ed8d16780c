"""Rendering a run in whichever report format is asked for."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from torchmatrix.model.reports.bisect import BisectReport
from torchmatrix.model.reports.parsing import report_of
from torchmatrix.model.results import Run
from torchmatrix.report import bisect, document, markdown, summary, terminal, upgrade
from torchmatrix.report.blocks import Block
from torchmatrix.report.document import LogPath
from torchmatrix.report.names import Format
from torchmatrix.util.errors import UsageError, suggest

__all__ = ["Format", "pieces", "prose", "render"]
# A page of more results has only their counts for a reader whose scripts are off.
_MOST_AS_TEXT = 2000


def pieces(
    run: Run, style: str, log_path: LogPath, width: int = terminal.WIDTH, colour: bool = False
) -> Iterable[str]:
    """Return a run's report in one format, in pieces, since JSON and JUnit can be very large.

    `width` and `colour` apply only to the terminal format.
    """
    if style == Format.JSON:
        return document.run_lines(run, log_path)
    if style == Format.JUNIT:
        from torchmatrix.report import junit

        return junit.pieces(run, log_path)
    return [_whole(run, Format(style), log_path, width, colour)]


def render(run: Run, style: str, log_path: LogPath) -> str:
    """Return a run's report in one format, as a single string."""
    return "".join(pieces(run, style, log_path))


def named(name: str) -> Format:
    """Return the format with this name."""
    try:
        return Format(name)
    except ValueError:
        raise UsageError(f"unknown format {name!r}", suggest(name, map(str, Format))) from None


def check_printable(run: Run) -> None:
    """Render a run in every format, so that an imported one fails now if it ever would."""
    for style in Format:
        render(run, style, lambda _: Path(os.devnull))


def _whole(run: Run, style: Format, log_path: LogPath, width: int, colour: bool) -> str:
    match style:
        case Format.HTML:
            from torchmatrix.report import page

            if len(run.results) > _MOST_AS_TEXT:
                return page.render(run, log_path, terminal.paragraph(summary.closing(run, False)))
            return page.render(run, log_path, render(run, Format.TERMINAL, log_path))
        case Format.CSV:
            from torchmatrix.report import sheet

            return sheet.render(run)
        case Format.BADGE:
            from torchmatrix.report import badge

            return badge.render(run)
        case Format.MARKDOWN:
            return markdown.render(run) if run.is_plain else markdown.render_blocks(prose(run))
    if run.is_plain:
        return terminal.render(run, width, colour)
    return terminal.render_blocks(prose(run), width)


def prose(run: Run) -> Iterator[Block]:
    """Return the blocks of the report of a bisect or an upgrade."""
    report = report_of(run)
    if report is None:
        raise ValueError(f"run {run.id} is neither a bisect nor an upgrade")
    if isinstance(report, BisectReport):
        return bisect.blocks(report, run)
    closing = [
        *summary.heading(run),
        *filter(None, [run.coverage]),
        *summary.policy(result.lock for result in run.results),
        *summary.reuse(run),
    ]
    return upgrade.blocks(report, closing)
