"""A run as GitHub-flavoured Markdown."""

import re

import tabulate

from torchmatrix.report import summary
from torchmatrix.report.grid import Footnotes, arrange
from torchmatrix.results import Result, Run
from torchmatrix.text import one_line


def escape(text: str) -> str:
    """Text that stays text: no markup, no HTML, no link and no end of a table cell."""
    plain = one_line(text, 2000).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*_\[\]|~$@]|:(?=//)|(?<=www)\.", r"\\\g<0>", plain)


def render(run: Run) -> str:
    """The table, with its date, host and device, and reasons as numbered notes."""
    notes, mixed = Footnotes(), summary.is_mixed(run)

    def cell(result: Result | None) -> str:
        if result is None:
            return ""
        word = escape(summary.cell_word(result) + ("*" if mixed and result.reused else ""))
        return f"{f'**{word}**' if result.status.failed else word} {notes.mark(result)}".strip()

    blocks = [escape(line) + "." for line in summary.heading(run)]
    if run.results:
        grid = arrange(run.results)
        if grid.constants:
            fixed = ", ".join(f"{axis} {value}" for axis, value in grid.constants.items())
            blocks.append(escape(f"All cells: {fixed}."))
        rows = [[*map(escape, labels), *map(cell, results)] for labels, results in grid.rows]
        titles = [escape(title) for title in (*grid.label_titles, *grid.column_titles)]
        blocks.append(tabulate.tabulate(rows, titles, "github", disable_numparse=True))
    if entries := notes.entries():
        blocks.append("\n".join(f"{number}. {escape(text)}" for number, text, _ in entries))
    return "\n\n".join([*blocks, *map(escape, summary.closing(run))]) + "\n"
