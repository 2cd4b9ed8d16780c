"""Writing a command's answer to standard output or a file, and its progress to standard error."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import typer

from torchmatrix.util.progress import Progress

if TYPE_CHECKING:
    from torchmatrix.api.answers import StoredAnswer
    from torchmatrix.model.results import Run
    from torchmatrix.report.blocks import Block


@contextlib.contextmanager
def progress() -> Iterator[Progress]:
    """Show progress inside this block, as bars on a terminal and as plain lines elsewhere."""
    from torchmatrix.cli.common.progress import Bars, Lines

    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        with Bars() as bars:
            yield bars
    else:
        yield Lines()


def conclude(answer: "StoredAnswer", style: str) -> NoReturn:
    """Print the answer that a command has just got, and exit with its code."""
    write(render_run(answer.run, answer.logs, style))
    add_to_step_summary(answer.run, answer.logs)
    raise typer.Exit(answer.exit_code)


def render_run(run: "Run", logs: Path, style: str, to_screen: bool = True) -> Iterable[str]:
    """Return a run in one of the report formats, in pieces that suit the screen or a file."""
    from torchmatrix.report import formats

    colour = to_screen and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return formats.pieces(run, style, logs.joinpath, _width(to_screen), colour)


def add_to_step_summary(run: "Run", logs: Path) -> bool:
    """Under GitHub Actions, show the run on the job's page. Elsewhere, return False."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        from torchmatrix.report import embed, markdown, verdict

        in_short = markdown.escape(verdict.verdict(run).words)
        embed.add_to_summary(Path(path), "".join(render_run(run, logs, "markdown")), in_short)
    return bool(path)


def render_blocks(blocks: Iterable["Block"], style: str, to_screen: bool = True) -> str:
    """Return the blocks of a report as Markdown or as text for a terminal."""
    from torchmatrix.report import markdown, terminal

    if style == "markdown":
        return markdown.render_blocks(blocks)
    return terminal.render_blocks(blocks, _width(to_screen))


def _width(to_screen: bool) -> int:
    from torchmatrix.report.terminal import WIDTH

    on_screen = to_screen and sys.stdout.isatty()
    return max(shutil.get_terminal_size().columns, 60) if on_screen else WIDTH


def write(text: str | Iterable[str], path: Path | None = None) -> None:
    """Write text to a file, which is replaced whole or not at all, or else to standard output."""
    pieces = [text] if isinstance(text, str) else text

    def write_to(file: Path) -> None:
        with file.open("w", encoding="utf-8", errors="replace") as stream:
            stream.writelines(pieces)

    if path is None:
        sys.stdout.writelines(pieces)
        sys.stdout.flush()
    elif path.exists() and not path.is_file():
        write_to(path)
    else:
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            write_to(partial)
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
