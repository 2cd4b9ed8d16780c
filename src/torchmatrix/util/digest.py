"""Content keys for layers, locks and trials."""

import hashlib
import json
from pathlib import Path


def digest(*parts: object) -> str:
    """A stable key for any JSON-like values."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
