"""Standard output has the answer; standard error has the progress."""

import contextlib
import os
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from torchmatrix.progress import Progress

if TYPE_CHECKING:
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
    from torchmatrix.report import bisect, document, markdown, terminal

    if style == "json":
        return document.dump(document.run_document(run, store.log_path))
    if style == "markdown":
        return markdown.render_blocks(bisect.blocks(run)) if run.bisect else markdown.render(run)
    on_screen = to_screen and sys.stdout.isatty()
    width = max(shutil.get_terminal_size().columns, 60) if on_screen else terminal.WIDTH
    if run.bisect:
        return terminal.render_blocks(bisect.blocks(run), width)
    return terminal.render(run, width, colour=on_screen and not os.environ.get("NO_COLOR"))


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
