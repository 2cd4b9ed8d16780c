"""Compute the content keys of layers, locks and trials."""

import hashlib
import json
from pathlib import Path


def digest(*parts: object) -> str:
    """Return a stable key for any JSON-like values."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def file_digest(path: Path) -> str:
    """Return the SHA-256 of a file in hexadecimal."""
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()
