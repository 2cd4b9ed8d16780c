"""Reading a stored report back into its type."""

from collections.abc import Mapping
from typing import Any, TypeVar

from torchmatrix.model.reports.fields import key_of

T = TypeVar("T")


def from_json(kind: type[T], document: Mapping[str, Any]) -> T:
    """Check plain data against a report's type, and return that report."""
    # pydantic takes a tenth of a second to import, and a plain run never needs it.
    import pydantic

    # A configuration can be given for a tuple, and then holds for the dataclasses inside it.
    config = pydantic.ConfigDict(alias_generator=key_of)
    adapter = pydantic.TypeAdapter(tuple[kind], config=config)  # type: ignore[valid-type]
    report: T = adapter.validate_python([document])[0]
    return report
