"""The text that `torchmatrix diagnose` prints."""

from collections.abc import Mapping
from typing import Any

from torchmatrix.report.blocks import Block, Code, Headline, Text
from torchmatrix.report.terminal import render_blocks


def render(found: Mapping[str, Any]) -> str:
    """Return a diagnosis as text for a terminal."""
    blocks: list[Block] = [Headline(f"{found['kind']}: {found['meaning']}")]
    if found["root"]:
        blocks.append(Code(f"Root, {place(found)}:", [found["root"]]))
    if found["followed"]:
        lines = [f"{place(each)}: {each['root']}" for each in found["followed"]]
        blocks.append(Code("Errors that came with it, and are not the cause:", lines))
    if found["next_step"]:
        blocks.append(Text([f"Next: {found['next_step']}"]))
    return render_blocks(blocks)


def place(found: Mapping[str, Any]) -> str:
    """Return the line and rank of an error in words, as far as they are known."""
    known = (f"{key} {found[key]}" for key in ("line", "rank") if found[key] is not None)
    return ", ".join(known) or "at the end"
