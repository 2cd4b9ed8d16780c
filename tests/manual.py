"""Reading the manual's pages."""

import re
import textwrap

from driver import ROOT

PAGES = sorted([ROOT / "README.md", *ROOT.glob("docs/**/*.md")])


def code_blocks(page):
    """The language and the text of each."""
    found = re.findall(r"(?ms)^ *```(\w*)\n(.*?)^ *```$", page.read_text(encoding="utf-8"))
    return [(language, textwrap.dedent(text)) for language, text in found]
