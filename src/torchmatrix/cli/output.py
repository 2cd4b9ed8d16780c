"""Standard output has the answer; standard error has the progress."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from torchmatrix.progress import Progress

if TYPE_CHECKING:
    from torchmatrix.report.blocks import Block
    from torchmatrix.results import Run
    from torchmatrix.store import Store


@contextlib.contextmanager
def progress() -> Iterator[Progress]:
    """Bars on a terminal, plain lines elsewhere."""
    from torchmatrix.cli.bars import Bars, Lines

    if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
        with Bars() as bars:
            yield bars
    else:
        yield Lines()


def render_run(run: "Run", store: "Store", style: str, to_screen: bool = True) -> str:
    """A run in one of the report formats."""
    from torchmatrix.report import bisect, document, markdown, summary, terminal, upgrade

    if style == "json":
        return document.dump(document.run_document(run, store.log_path))
    if run.bisect:
        return render_blocks(bisect.blocks(run), style, to_screen)
    if run.upgrade:
        locks = (result.lock for result in run.results)
        closing = [
            *summary.heading(run),
            *filter(None, [run.coverage]),
            *summary.policy(locks),
            *summary.reuse(run),
        ]
        return render_blocks(upgrade.blocks(run.upgrade, closing), style, to_screen)
    if style == "markdown":
        return markdown.render(run)
    colour = to_screen and sys.stdout.isatty() and not os.environ.get("NO_COLOR")
    return terminal.render(run, _width(to_screen), colour)


def render_blocks(blocks: Iterable["Block"], style: str, to_screen: bool = True) -> str:
    """A report in prose, for a terminal or as Markdown."""
    from torchmatrix.report import markdown, terminal

    if style == "markdown":
        return markdown.render_blocks(blocks)
    return terminal.render_blocks(blocks, _width(to_screen))


def _width(to_screen: bool) -> int:
    from torchmatrix.report.terminal import WIDTH

    on_screen = to_screen and sys.stdout.isatty()
    return max(shutil.get_terminal_size().columns, 60) if on_screen else WIDTH


def write(text: str, path: Path | None = None) -> None:
    """To a file, which is replaced whole or not at all, or else to standard output."""
    if path is None:
        sys.stdout.write(text)
        sys.stdout.flush()
    elif path.exists() and not path.is_file():
        path.write_text(text, encoding="utf-8", errors="replace")
    else:
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.{os.getpid()}")
        try:
            partial.write_text(text, encoding="utf-8", errors="replace")
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
