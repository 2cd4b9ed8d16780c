"""A bisect along each axis that it searched."""

from collections.abc import Mapping
from typing import Any

from torchmatrix.report.grid import title
from torchmatrix.report.page.tables import in_order
from torchmatrix.spec import axes

Document = Mapping[str, Any]


def tracks(found: Document) -> list[dict[str, Any]]:
    """For each culprit and what brought it along; with none, for what the ends differ in."""
    culprits = found["culprits"]
    names = [axis for culprit in culprits for axis in (culprit["carrier"], culprit["axis"]) if axis]
    names = names or [
        axis for axis, value in found["bad"].items() if found["good"].get(axis) != value
    ]
    drawn = (_track(axis, found) for axis in dict.fromkeys(names))
    return [track for track in drawn if track["stops"]]


def _track(axis: str, found: Document) -> dict[str, Any]:
    """Each stop is a value with the probes there. `boundaries` are pairs of stops, good and bad."""
    plain = min((len(probe["asked"]) for probe in found["probes"]), default=0)
    culprits = [culprit for culprit in found["culprits"] if culprit["axis"] == axis]
    edges = {culprit[side] for culprit in culprits for side in ("good", "bad")}
    passenger = any(culprit["carrier"] for culprit in culprits)
    at: dict[str, list[Document]] = {}
    for probe in found["probes"]:
        value, swapped = probe["stack"].get(axis), len(probe["asked"]) > plain
        if passenger and axis in probe["asked"]:
            on_it = len(probe["asked"]) <= plain + len(found["culprits"]) or value in edges
        else:
            on_it = value in edges and not swapped if passenger else not swapped
        if on_it and value:
            at.setdefault(value, []).append(probe)
    line = found.get("lines", {}).get(axis, ())
    values = in_order(axis, [*line, *at, *sorted(edges)]) if at else []
    stops = [
        {"value": value, "probes": [_probe(probe, axis) for probe in at.get(value, ())]}
        for value in values
    ]
    boundaries = [[values.index(c[side]) for side in ("good", "bad")] for c in culprits if values]
    return {"axis": axis, "title": title(axis), "stops": stops, "boundaries": boundaries}


def _probe(probe: Document, axis: str) -> dict[str, Any]:
    beside = {name: value for name, value in probe["asked"].items() if name != axis}
    kept = {key: probe[key] for key in ("result", "state", "reason", "runs", "failures", "value")}
    return {**kept, "beside": axes.label(beside) if beside else ""}
