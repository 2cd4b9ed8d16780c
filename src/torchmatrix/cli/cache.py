"""`torchmatrix cache` lists, prunes or clears the layer cache."""

import datetime
import enum
from typing import Annotated

import typer

from torchmatrix.cli.common import options as o
from torchmatrix.cli.common import output
from torchmatrix.util.units import count, parse_size, rough_size

_WORTH_LISTING = 50 << 20


class Action(enum.StrEnum):
    """What `torchmatrix cache` is asked to do with the cache."""

    LIST = "list"
    PRUNE = "prune"
    CLEAR = "clear"


def cache(
    action: Annotated[Action, typer.Argument()] = Action.LIST,
    to: Annotated[
        str | None, typer.Option(metavar="SIZE", help="Prune to this, not to the budget.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """List the cached layers, prune them to the budget, or clear them. Layers in use stay."""
    from torchmatrix.environments.layers.cache import LayerCache
    from torchmatrix.environments.settings import Settings
    from torchmatrix.execution.runtimes.engine import remove_images
    from torchmatrix.model.reports.commands import CachedLayer, CacheDocument
    from torchmatrix.report import document
    from torchmatrix.report.terminal import table
    from torchmatrix.util.errors import UsageError
    from torchmatrix.util.json_format import FORMAT
    from torchmatrix.util.workspace import remove_tree, sweep

    if to is not None and action is not Action.PRUNE:
        raise UsageError("--to goes with `cache prune`")
    settings = Settings.load()
    layers = LayerCache(settings.cache, settings.budget)
    gone = []
    if action is not Action.LIST:
        limit = layers.budget() if to is None else parse_size(to, "--to")
        sweep(settings.cache)
        gone = layers.trim(0 if action is Action.CLEAR else limit)
        remove_images(settings.cache, keep={entry.name for entry in layers.entries()})
    if action is Action.CLEAR and not any(settings.cache.glob("tmp/*")):
        remove_tree(settings.cache / "metadata")
    entries, size, budget = layers.entries(), layers.size(), layers.budget()
    freed = sum(entry.size for entry in gone)
    if as_json:
        listed = [
            CachedLayer(name=e.name, label=e.label, size=e.size, needs=e.needs, used=e.used)
            for e in entries
        ]
        path = str(settings.cache)
        found = CacheDocument(
            format=FORMAT, path=path, size=size, budget=budget, freed=freed, layers=listed
        )
        output.write(document.dump(found))
        return
    rows = [
        [e.kind, e.label, rough_size(e.size), f"{datetime.datetime.fromtimestamp(e.used):%F %R}"]
        for e in entries
        if e.size >= _WORTH_LISTING or e.kind == "base"
    ]
    lines = []
    if action is not Action.LIST:
        lines.append(f"Removed {count(len(gone), 'layer')}, {rough_size(freed)}.")
    elif rows:
        lines.append(table(rows, ["kind", "layer", "size", "last used"]))
        lines.append(f"and {len(entries) - len(rows)} smaller ones\n")
    lines.append(
        f"{settings.cache}: {count(len(entries), 'layer')}, {rough_size(size)} "
        f"of a budget of {rough_size(budget)}."
    )
    output.write("\n".join(lines) + "\n")
