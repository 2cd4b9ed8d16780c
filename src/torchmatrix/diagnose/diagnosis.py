"""Define the diagnosis, which holds what a log says of a failure."""

from dataclasses import dataclass
from typing import Any

from torchmatrix.diagnose.rules import Rule
from torchmatrix.util import resources
from torchmatrix.util.json_format import FORMAT


@dataclass(frozen=True)
class Diagnosis:
    """A diagnosis names the kind of a failure and its root.

    `root` is a line of the log, or says how the process ended when the log does not. `rank` is that
    of the process that wrote it. `ending` tells the ways of running out of memory apart.
    """

    kind: str
    root: str
    rank: int | None = None
    line: int | None = None
    ending: str | None = None
    followed: tuple["Diagnosis", ...] = ()
    rule: Rule | None = None

    def brief(self) -> dict[str, object]:
        """Return the kind and the root, with the rank and the line number that they came from."""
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
        """Return a sentence that explains this kind of failure."""
        facts = resources.data("failures")
        usual = facts["endings"].get(self.ending) or facts["kinds"].get(self.kind)
        return (self.rule and self.rule.means) or usual or "One of your own rules matched."

    @property
    def next_step(self) -> str | None:
        """Return advice on what to try next, if there is any for this kind of failure."""
        return (self.rule and self.rule.next) or resources.data("failures")["next"].get(self.kind)
