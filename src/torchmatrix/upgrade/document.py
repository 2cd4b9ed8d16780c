"""The verdict on a list of changes, as JSON, which every report is drawn from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from torchmatrix.results import Status
from torchmatrix.upgrade.sorting import FIXED, NOT_TESTED, ORDER, REGRESSED, UNCHANGED, Change, Side

_CONFIDENCE = 0.95


@dataclass
class Entry:
    """One workload in one `cell`: the axes that both sides share and that vary in the matrix."""

    workload: str
    cell: Mapping[str, str]
    before: Side | None
    after: Side | None
    change: Change
    bisect: Mapping[str, Any] | None = field(default=None)


def document(entries: Sequence[Entry], ends: Sequence[str], device: str) -> dict[str, Any]:
    """Safe needs something to have passed, and nothing to be untested or newly in doubt."""
    kinds = {entry.change.change for entry in entries}
    passed = [e.after.result for e in entries if e.after and e.change.change in (UNCHANGED, FIXED)]
    open_ended = NOT_TESTED in kinds or not passed or any(e.change.doubtful for e in entries)
    results = [side.result for e in entries for side in (e.before, e.after) if side]
    open_ended |= device == "gpu" and any(result.missed_gpu for result in passed)
    fewest = min((result.runs for result in passed), default=0)
    ordered = sorted(entries, key=lambda entry: ORDER.index(entry.change.change))
    return {
        "verdict": "regressed" if REGRESSED in kinds else "incomplete" if open_ended else "safe",
        "from": ends[0],
        "to": ends[1],
        "changes": list(map(_change, ordered)),
        "least_runs": fewest,
        "could_miss": round(1 - (1 - _CONFIDENCE) ** (1 / fewest), 3) if fewest else None,
        "cpu_only": sum(result.device != "gpu" for result in passed),
        "incomplete": any(
            r.status is Status.ERROR or (device == "gpu" and r.missed_gpu) for r in results
        ),
    }


def exit_code(found: Mapping[str, Any]) -> int:
    """0 only for safe; 3 where our side left the answer incomplete."""
    return 3 if found["incomplete"] else int(found["verdict"] != "safe")


def _change(entry: Entry) -> dict[str, Any]:
    old, new = (side.result if side else None for side in (entry.before, entry.after))
    bad = next(
        (r for r in (new, old) if r and (r.status.failed or r.status is Status.INCOMPATIBLE)), None
    )
    return {
        "workload": entry.workload,
        "cell": dict(entry.cell),
        "change": entry.change.change,
        "from": old and old.status.value,
        "to": new and new.status.value,
        "from_result": old and old.id,
        "to_result": new and new.id,
        "kind": bad and bad.kind,
        "root": bad and (bad.root or bad.reason),
        "reason": entry.change.reason or (new.reason if new and new.stacks else None),
        "drift": [
            {"metric": s.metric, "from": s.before, "to": s.after, "over": s.over}
            for s in entry.change.shifts
        ],
        "bisect": entry.bisect,
    }
