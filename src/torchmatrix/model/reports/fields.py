"""What the reports have in common, and how one becomes JSON."""

import dataclasses
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Omission:
    """Something that the user gave and that could not be honoured, with the reason."""

    what: str
    why: str


def to_json(report: Any) -> dict[str, Any]:
    """Return a report as plain data. A field such as `from_` loses its underscore."""
    return dataclasses.asdict(
        report, dict_factory=lambda pairs: {name.removesuffix("_"): value for name, value in pairs}
    )
