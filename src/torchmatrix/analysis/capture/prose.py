"""Reading the versions that a bug report states in plain words."""

import re
from collections.abc import Iterator, Sequence

from torchmatrix.analysis.capture.facts import Fact, Weight
from torchmatrix.analysis.capture.outputs import with_variant

_NAMES = {
    "torch": "(?:py)?torch",
    "python": "python",
    "cuda": "cuda",
    "cudnn": "cudnn",
    "nccl": "nccl",
    "glibc": "glibc",
    "numpy": "numpy",
    "driver": "driver",
}
_MENTIONS = {
    component: re.compile(
        rf"(?i)(?<![\w./+-]){name}(?: version)?(?: is|:|==?| \(.*?\):)? ?v?"
        r"(\d+\.\d+(?:[\w.+]*\w)?)(?![\w/+]|\.x|\.\d)"
    )
    for component, name in _NAMES.items()
}
# What was, what might be, and what some other program has.
_NOT_NOW = re.compile(
    r"(?i)\?$|\b(ran|worked|works|fine|used to|was|were|had|previous\w*|before|until|earlier|old\w*"
    r"|would|could|should|might|if|try|tried|plan\w*|want\w*|requires?|needs?|supports?|since|fixed"
    r"|or (later|newer|higher)|instead|nvidia-smi|nvcc|colleague|install"
    r"|other (machine|node|server)s?)\b"
    r"|Error\b|Warning\b|runtime version|Driver Version|NCCL version"
)
_UPGRADE = re.compile(r"(?i)\bfrom .{1,60}? to ")


def facts(lines: Sequence[str]) -> Iterator[Fact]:
    """Yield a fact for each version that the text states.

    A sentence about the past, a wish or another machine is ignored.
    """
    lines = ["" if re.match(r"\s*# *(- |[\w.-]+ ?[=<>])", line) else line for line in lines]
    text = "\n".join(line.strip().replace("**", "").replace("`", "")[:2000] for line in lines)
    # A line break ends a sentence unless the text was wrapped there.
    start, number = 0, 1
    for end in re.finditer(r"(?<=[.?!])\s+|\n(?![a-z(])|\n(?=\S+ ?[:=])|\Z", text):
        sentence = text[start : end.start()]
        if len(sentence) < 600 and not _NOT_NOW.search(sentence) and not _UPGRADE.search(sentence):
            for component, pattern in _MENTIONS.items():
                for found in pattern.finditer(sentence.replace("\n", " ")):
                    plausible = component != "driver" or len(found[1].partition(".")[0]) == 3
                    line = number + sentence.count("\n", 0, found.start())
                    if plausible and (component == "torch" or found[1].replace(".", "").isdigit()):
                        yield from with_variant(
                            Fact(component, found[1], f"the words on line {line}", Weight.PROSE)
                        )
        number += text.count("\n", start, end.end())
        start = end.end()
