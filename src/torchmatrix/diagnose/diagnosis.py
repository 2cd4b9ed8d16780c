"""What a log says of a failure."""

from dataclasses import dataclass
from typing import Any

from torchmatrix.diagnose.rules import Rule
from torchmatrix.util import resources
from torchmatrix.util.json_format import FORMAT


@dataclass(frozen=True)
class Diagnosis:
    """`root` is a line of the log, or says how the process ended when the log does not.

    `rank` is of the process that said it. `ending` tells the ways of running out of memory apart.
    """

    kind: str
    root: str
    rank: int | None = None
    line: int | None = None
    ending: str | None = None
    followed: tuple["Diagnosis", ...] = ()
    rule: Rule | None = None

    def brief(self) -> dict[str, object]:
        """What was said, and where."""
        return {"kind": self.kind, "root": self.root, "rank": self.rank, "line": self.line}

    def to_dict(self) -> dict[str, Any]:
        """Return what `diagnose --json` prints."""
        return {
            "format": FORMAT,
            **self.brief(),
            "ending": self.ending,
            "meaning": self.meaning,
            "next_step": self.next_step,
            "followed": [each.brief() for each in self.followed],
        }

    @property
    def meaning(self) -> str:
        """Of its kind, in a sentence."""
        facts = resources.data("failures")
        usual = facts["endings"].get(self.ending) or facts["kinds"].get(self.kind)
        return (self.rule and self.rule.means) or usual or "One of your own rules matched."

    @property
    def next_step(self) -> str | None:
        """What to try."""
        return (self.rule and self.rule.next) or resources.data("failures")["next"].get(self.kind)
