"""The data for drawing a bisect as tracks, one along each axis that it searched."""

from collections.abc import Mapping
from typing import Any

from torchmatrix import axes
from torchmatrix.report.grid import title
from torchmatrix.report.page.tables import in_order

Document = Mapping[str, Any]


def tracks(found: Document) -> list[dict[str, Any]]:
    """Return a track for the axis of each culprit, and for any axis that brought it along.

    If there is no culprit, return one for each axis on which the two ends differ.
    """
    culprits = found["culprits"]
    names = [axis for culprit in culprits for axis in (culprit["carrier"], culprit["axis"]) if axis]
    names = names or [
        axis for axis, value in found["bad"].items() if found["good"].get(axis) != value
    ]
    drawn = (_track(axis, found) for axis in dict.fromkeys(names))
    return [track for track in drawn if track["stops"]]


def _track(axis: str, found: Document) -> dict[str, Any]:
    """Return the track of one axis, whose stops are its values with the stacks tried at each.

    `boundaries` are pairs of stops, a good one and then a bad one.
    """
    culprits = [culprit for culprit in found["culprits"] if culprit["axis"] == axis]
    edges = sorted({culprit[side] for culprit in culprits for side in ("good", "bad")})
    probes = [probe for probe in found["probes"] if _lies_on(probe, axis, edges, found)]
    probes, held = _one_line(probes, axis, edges)
    tried = [probe["stack"][axis] for probe in probes]
    values = (
        in_order(axis, [*found.get("lines", {}).get(axis, ()), *tried, *edges]) if tried else []
    )
    stops = [
        {"value": v, "probes": [_probe(p) for p in probes if p["stack"][axis] == v]} for v in values
    ]
    brought = [title(c["axis"]) for c in found["culprits"] if c["carrier"] == axis and not culprits]
    return {
        "title": title(axis),
        "note": f"not blamed itself: it brings {', '.join(brought)} along" if brought else held,
        "stops": stops,
        "boundaries": [[values.index(c[s]) for s in ("good", "bad")] for c in culprits if values],
    }


def _lies_on(probe: Document, axis: str, edges: list[str], found: Document) -> bool:
    """Return whether a tried stack belongs on the track of an axis.

    A stack with something else swapped in says nothing of this axis.
    """
    plain = min(len(each["asked"]) for each in found["probes"])
    swapped = len(probe["asked"]) - plain
    value = probe["stack"].get(axis)
    if not any(culprit["axis"] == axis and culprit["carrier"] for culprit in found["culprits"]):
        return value is not None and not swapped
    if axis in probe["asked"]:
        return swapped <= len(found["culprits"]) or value in edges
    return value in edges and not swapped


def _one_line(probes: list[Document], axis: str, edges: list[str]) -> tuple[list[Document], str]:
    """Return the most informative group of tried stacks that differ in this axis alone.

    The second value says in words what the group holds fixed.
    """
    others = axes.ordered({name for probe in probes for name in probe["asked"]} - {axis})
    differing = [name for name in others if len({p["asked"].get(name) for p in probes}) > 1]
    lines: dict[str, list[Document]] = {}
    for probe in probes:
        held = (f"{title(a)} {probe['asked'][a]}" for a in differing if a in probe["asked"])
        lines.setdefault(", ".join(held), []).append(probe)

    def merit(held: str) -> tuple[int, int]:
        return len({probe["stack"][axis] for probe in lines[held]} & {*edges}), len(lines[held])

    best = max(lines, key=merit, default="")
    return lines.get(best, []), best and f"with {best}"


def _probe(probe: Document) -> dict[str, Any]:
    return {key: probe[key] for key in ("result", "state", "reason", "runs", "failures", "value")}
