"""Check the shape of values that were parsed from TOML."""

from typing import Any

from torchmatrix.util.errors import UsageError, suggest


class Decimal(str):
    """A TOML float that is kept as it was typed, because as a number 2.10 would become 2.1."""


def table(value: object, where: str, keys: tuple[str, ...] = ()) -> dict[str, Any]:
    """Return a value that must be a table.

    With `keys`, any other key is refused, and the keys come back in lower case with underscores.
    """
    if not isinstance(value, dict):
        raise UsageError(f"{where} must be a table, not {value!r}")
    if not keys:
        return value
    found = {key.strip().lower().replace("-", "_"): entry for key, entry in value.items()}
    if len(found) < len(value):
        raise UsageError(f"a key appears twice in {where}, spelled in two ways")
    for key in found:
        if key not in keys:
            raise UsageError(f"unknown key {key!r} in {where}", suggest(key, keys))
    return found


def listed(value: object) -> list[object]:
    """Return a list as it is, and any other value as a list of one."""
    return value if isinstance(value, list) else [value]


def texts(value: object, where: str) -> list[str]:
    """Return a value or a list of values as strings. Numbers and booleans count as text."""
    found = []
    for item in listed(value):
        if not isinstance(item, str | int):
            raise UsageError(f"{where}: {item!r} is not text")
        found.append(str(item).lower() if isinstance(item, bool) else str(item))
    return found


def text(value: object, where: str) -> str:
    """Return a value as one stripped string. Refuse an empty value, or more than one."""
    found = texts(value, where)
    if len(found) != 1 or not found[0].strip() or "\0" in found[0]:
        raise UsageError(f"{where} takes one value, not {value!r}")
    return found[0].strip()


def choice(value: object, where: str, choices: tuple[str, ...]) -> str:
    """Return a value in lower case. Refuse one that is not among `choices`."""
    word = text(value, where).lower()
    if word not in choices:
        raise UsageError(f"{where} cannot be {word!r}", suggest(word, choices))
    return word


def assignments(value: object, where: str) -> list[str]:
    """Return `NAME=value` strings, from a list of such strings or from a table."""
    if not isinstance(value, dict):
        return texts(value, where)
    return [f"{key}={each}" for key, entry in value.items() for each in texts(entry, where)]
