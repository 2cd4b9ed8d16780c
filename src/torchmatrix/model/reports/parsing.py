"""Reading a stored report back into its type."""

import keyword
from collections.abc import Mapping
from typing import Any, TypeVar

T = TypeVar("T")


def from_json(kind: type[T], document: Mapping[str, Any]) -> T:
    """Check plain data against a report's type, and return that report."""
    # pydantic takes a tenth of a second to import, and a plain run never needs it.
    import pydantic

    def key_of(field: str) -> str:
        return field[:-1] if keyword.iskeyword(field[:-1]) and field.endswith("_") else field

    # A configuration can be given for a tuple, and then holds for the dataclasses inside it.
    config = pydantic.ConfigDict(alias_generator=key_of)
    adapter = pydantic.TypeAdapter(tuple[kind], config=config)  # type: ignore[valid-type]
    report: T = adapter.validate_python([document])[0]
    return report
