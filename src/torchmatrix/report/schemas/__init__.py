"""The JSON Schemas of the definition file and of each command's JSON, generated from types.

Importing this package imports pydantic, so only `torchmatrix schema` does it.
"""

from typing import Any

from torchmatrix.report.schemas import definition, output
from torchmatrix.util.errors import UsageError, suggest

NAMES = ("definition", *output.NAMES)
_DIALECT = "https://json-schema.org/draft/2020-12/schema"


def schema(name: str) -> dict[str, Any]:
    """Return the schema that has one of the `NAMES`, or refuse any other name."""
    if name not in NAMES:
        raise UsageError(f"there is no schema {name!r}", suggest(name, NAMES))
    if name == "definition":
        return {"$schema": _DIALECT, "title": "torchmatrix definition", **definition.schema()}
    return {"$schema": _DIALECT, "title": f"torchmatrix {name} --json", **output.schema(name)}
