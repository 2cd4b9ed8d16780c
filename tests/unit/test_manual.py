"""The manual's links lead somewhere, and its commands and definitions are still understood."""

import itertools
import re
import shlex

import pytest
import typer
from driver import ROOT
from manual import PAGES, code_blocks

from torchmatrix.analysis.bisect.flags import parse_end
from torchmatrix.analysis.capture.use import is_file
from torchmatrix.axes import spelling
from torchmatrix.cli import app
from torchmatrix.definition.file import load_definition

COMMANDS = typer.main.get_command(app).commands
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def anchors(page):
    titles = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {"", *(re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles)}


@each_page
def test_links(page):
    for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / path if path else page
        assert target.is_file(), path
        assert not anchor or anchor in anchors(target), (path, anchor)


@each_page
def test_commands(page):
    shell = "".join(text for language, text in code_blocks(page) if language in ("sh", "console"))
    typed = r"(?:torchmatrix|nox -s(?= (?:bisect|upgrade|serve) --)) ([a-z]+)(?: --(?= ))?(.*)"
    for name, rest in re.findall(typed, shell):
        rest = re.split(r" (?:>|&&|--) ", rest)[0]
        known = {flag for parameter in COMMANDS[name].params for flag in parameter.opts}
        words = shlex.split(rest, comments=True)
        assert {word for word in words if word.startswith("-")} <= known, (name, rest)
        for flag, value in itertools.pairwise(words):
            if flag in ("-a", "--from", "--to", "--good", "--bad") and not is_file(value):
                spelling.parse_assignment(value) if "=" in value else parse_end(flag, [value])


def test_every_command_is_listed():
    listed = (ROOT / "docs/commands.md").read_text(encoding="utf-8")
    assert [name for name in COMMANDS if not re.search(rf"`{name}[` ]", listed)] == []


@each_page
def test_definitions(page, tmp_path):
    for name in ("rules.toml", "pyproject.toml"):
        (tmp_path / name).write_text("[[rule]]\nkind = 'k'\npattern = 'p'")
    for language, text in code_blocks(page):
        if language == "toml" and not re.search(r"\[stack\]|\[\[rule\]\]", text):
            (tmp_path / "matrix.toml").write_text(text)
            assert load_definition(tmp_path / "matrix.toml").cells()
