"""Reading stored data back into its type."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from torchmatrix.model.reports.bisect import BisectReport
from torchmatrix.model.reports.fields import key_of
from torchmatrix.model.reports.upgrade import UpgradeReport, WorkloadChange
from torchmatrix.model.results import Run
from torchmatrix.util.errors import StoreError

T = TypeVar("T")


class Malformed(ValueError):
    """Data does not fit its type. The message names the first key that does not, and says why."""


def from_json(kind: type[T], document: object, *, closed: bool = False) -> T:
    """Check plain data against a type, and return it as that type, or raise Malformed.

    A key that the data lacks gets the default of its field. One that has no field is ignored,
    unless the type is `closed`.
    """
    parsed: T = _parser(kind, closed)(document)  # type: ignore[arg-type]
    return parsed


def report_of(run: Run) -> BisectReport | UpgradeReport | None:
    """Return the report of a bisect or an upgrade, or None for a plain run."""
    try:
        if run.bisect:
            return from_json(BisectReport, run.bisect)
        return from_json(UpgradeReport, run.upgrade) if run.upgrade else None
    except Malformed as error:
        raise StoreError(
            f"the verdict of run {run.id} cannot be read ({error})",
            f"`torchmatrix report {run.id} --json` prints it as it was stored",
        ) from None


def changes_of(run: Run) -> list[WorkloadChange]:
    """Return the changes that an upgrade found. Any other run has none."""
    report = report_of(run) if run.upgrade else None
    return report.changes if isinstance(report, UpgradeReport) else []


@functools.cache
def _parser(kind: type, closed: bool) -> Callable[[object], Any]:
    # pydantic takes a tenth of a second to import, so it waits until there is data to read.
    import pydantic

    # A configuration can be given for a tuple, and then holds for the dataclasses inside it.
    config = pydantic.ConfigDict(alias_generator=key_of, extra="forbid" if closed else "ignore")
    adapter = pydantic.TypeAdapter(tuple[kind], config=config)  # type: ignore[valid-type]

    def parse(document: object) -> Any:
        try:
            return adapter.validate_python([document])[0]
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            place, problem = ".".join(map(str, first["loc"][1:])), first["msg"].lower()
            raise Malformed(f"{place}: {problem}" if place else problem) from None

    return parse
