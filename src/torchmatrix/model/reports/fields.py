"""What the reports have in common, and how one becomes JSON."""

import dataclasses
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Omission:
    """Something that the user gave and that could not be honoured, with the reason."""

    what: str
    why: str


def key_of(field: str) -> str:
    """Return the JSON key of a field. A field such as `from_` loses its underscore."""
    return field.removesuffix("_")


def to_json(report: Any) -> dict[str, Any]:
    """Return a report as plain data, with the keys that its JSON has."""
    return dataclasses.asdict(
        report, dict_factory=lambda pairs: {key_of(name): value for name, value in pairs}
    )
