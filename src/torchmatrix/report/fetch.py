"""The text and the JSON that `torchmatrix fetch` prints."""

import re

from torchmatrix.analysis.fetch.gather import Gathered
from torchmatrix.model.reports.commands import FetchDocument, FetchedLayer
from torchmatrix.report.terminal import paragraph, table
from torchmatrix.util.json_format import FORMAT
from torchmatrix.util.units import count, rough_size

_MOST_VERSIONS = 5


def document(gathered: Gathered) -> FetchDocument:
    """Return what `fetch --json` prints."""
    return FetchDocument(
        format=FORMAT,
        stacks=gathered.stacks,
        incompatible=gathered.incompatible,
        layers=[FetchedLayer(kind=e.kind, label=e.label, size=e.size) for e in gathered.layers],
        new=gathered.new,
        download=gathered.download,
        evicted=[entry.label for entry in gathered.evicted],
        budget=gathered.budget,
        missing=gathered.missing,
        size=gathered.size,
    )


def render(gathered: Gathered) -> str:
    """Return a table with a row for each component, the largest first, and then the totals."""
    groups: dict[str, list[tuple[str, int]]] = {}
    for entry in gathered.layers:
        name, _, version = entry.label.partition(" ")
        groups.setdefault(name, []).append((version, entry.size))
    sizes = {name: sum(size for _, size in found) for name, found in groups.items()}
    rows = [
        [name, _listed([version for version, _ in groups[name]]), rough_size(sizes[name])]
        for name in sorted(groups, key=lambda name: -sizes[name])
    ]
    lines = [
        f"{count(len(gathered.layers), 'layer')} for {count(gathered.stacks, 'stack')}: "
        f"{rough_size(gathered.size)} of a budget of {rough_size(gathered.budget)}. "
        f"New: {count(gathered.new, 'layer')}, {rough_size(gathered.download)} downloaded."
    ]
    if gathered.incompatible:
        lines.append(f"Nothing is needed for {count(gathered.incompatible, 'incompatible stack')}.")
    if gathered.evicted:
        freed = rough_size(sum(entry.size for entry in gathered.evicted))
        lines.append(
            f"Evicted to make room: {count(len(gathered.evicted), 'older layer')}, {freed}."
        )
    if gathered.size > gathered.budget:
        lines.append(
            "That is over the budget, so the next download evicts some of it: "
            "raise TORCHMATRIX_CACHE_BUDGET."
        )
    lines += [f"Not gathered: {problem}" for problem in gathered.missing]
    if not gathered.missing:
        lines.append("It can run with --offline.")
    blocks = [table(rows, ["component", "versions", "size"]) if rows else "", paragraph(lines)]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _listed(versions: list[str]) -> str:
    distinct = sorted(set(versions), key=lambda text: list(map(int, re.findall(r"\d+", text))))
    if len(distinct) > _MOST_VERSIONS:
        return f"{len(distinct)} from {distinct[0]} to {distinct[-1]}"
    return ", ".join(distinct)
