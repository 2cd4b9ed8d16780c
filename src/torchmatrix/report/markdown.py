"""Rendering a run as GitHub-flavoured Markdown."""

import re
from collections.abc import Iterable

import tabulate

from torchmatrix.model.results import Result, Run
from torchmatrix.report import predictions, suites, summary
from torchmatrix.report.blocks import Block, Code, Headline, Link, Table, Text
from torchmatrix.report.grid import Footnotes, arrange
from torchmatrix.util.text import one_line, printable


def escape(text: str) -> str:
    """Escape text so that it cannot become markup, HTML, a link or the end of a table cell."""
    plain = one_line(text, 4000).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    return re.sub(r"[\\`*_\[\]|~$@]|:(?=//)|(?<=www)\.", r"\\\g<0>", plain)


def render_blocks(blocks: Iterable[Block]) -> str:
    """Return the blocks of a report as Markdown that is ready to paste into an issue."""

    def text(block: Block) -> str:
        match block:
            case Headline(line):
                return f"### {escape(line)}"
            case Text(lines):
                return "\n\n".join(map(escape, lines))
            case Table(titles, rows):
                head, *cells = ([escape(cell) for cell in row] for row in (titles, *rows))
                return tabulate.tabulate(cells, head, "github", disable_numparse=True)
            case Code(title, lines):
                code = printable("\n".join(lines))
                fence = "`" * (1 + max([2, *map(len, re.findall("`+", code))]))
                return f"{escape(title)}\n\n{fence}\n{code}\n{fence}"
            case Link(title, url):
                return f"{escape(title)}: {f'<{url}>' if block.is_safe else escape(url)}"

    return "\n\n".join(map(text, blocks)) + "\n"


def render(run: Run) -> str:
    """Return a run's table, with its project, date and host, and reasons as numbered notes."""
    notes, mixed = Footnotes(), summary.is_mixed(run)

    def cell(result: Result | None) -> str:
        if result is None:
            return ""
        word = escape(summary.cell_word(result) + ("*" if mixed and result.reused else ""))
        word = f"**{word}**" if result.status.failed else word
        return " ".join(filter(None, [word, suites.fraction(result), notes.mark(result)]))

    blocks = [f"### {escape(run.project)}"] if run.project else []
    blocks += [escape(line) + "." for line in summary.heading(run)]
    if run.results:
        grid = arrange(run.results).condensed()
        if grid.constants:
            fixed = ", ".join(f"{axis} {value}" for axis, value in grid.constants.items())
            blocks.append(escape(f"All cells: {fixed}."))
        rows = [[*map(escape, labels), *map(cell, results)] for labels, results in grid.rows]
        titles = [escape(title) for title in (*grid.label_titles, *grid.column_titles)]
        blocks.append(tabulate.tabulate(rows, titles, "github", disable_numparse=True))
    if entries := notes.entries():
        blocks.append("\n".join(f"{number}. {escape(text)}" for number, text, _ in entries))
    if predicted := list(predictions.blocks(run.results)):
        blocks.append(render_blocks(predicted).rstrip())
    return "\n\n".join([*blocks, *map(escape, summary.closing(run))]) + "\n"
