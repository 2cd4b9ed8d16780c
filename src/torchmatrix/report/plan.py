"""What a run would do, for `plan`."""

from collections.abc import Mapping
from typing import Any

from torchmatrix import axes
from torchmatrix.analysis.pipeline import Plan
from torchmatrix.environments.resolve.recipe import Recipe
from torchmatrix.model.results import FORMAT
from torchmatrix.report import predictions, summary
from torchmatrix.report.grid import UNKNOWN, title
from torchmatrix.report.terminal import paragraph, render_blocks, table
from torchmatrix.util.errors import BuildFailed, Incompatible, Untestable
from torchmatrix.util.text import one_line
from torchmatrix.util.units import count, rough_size

_STATUSES = {
    Recipe: "planned",
    Untestable: "skipped",
    Incompatible: "incompatible",
    BuildFailed: "fail",
}


def plan_document(plan: Plan) -> dict[str, Any]:
    """What `plan --json` prints. Sizes are of what the cache lacks; `disk` is an estimate."""
    cells: dict[object, dict[str, Any]] = {}
    missing = plan.builder.missing(plan.recipes)
    for job in plan.jobs:
        outcome = job.outcome
        lock = outcome.lock if isinstance(outcome, Recipe) else None
        key = (*job.asked.items(), *job.stack.items(), lock.id if lock else str(outcome))
        if key not in cells:
            cells[key] = {
                "asked": job.asked,
                "stack": job.stack,
                "workloads": [],
                "status": _STATUSES[type(outcome)],
                "reason": None if lock else str(outcome),
                "as_of": lock and lock.as_of,
                "lock": lock and lock.to_json(),
                "predictions": list(job.predictions),
            }
        cells[key]["workloads"].append(job.workload.name)
    return {
        "format": FORMAT,
        "cells": list(cells.values()),
        "download": sum(layer.download for layer in missing),
        "disk": sum(layer.size for layer in missing),
        "budget": plan.builder.cache.budget(),
        "device": plan.request.options.device,
        "coverage": plan.coverage,
    }


def render(plan: Plan, document: Mapping[str, Any]) -> str:
    """Cells, reasons, and what has to be fetched."""
    jobs, cells, budget = plan.jobs, document["cells"], document["budget"]
    shown = axes.ordered(
        {"torch", "cuda", "cudnn", "python", "glibc"}.union(*(c["asked"] for c in cells))
    )
    distinct = dict.fromkeys(cell["reason"] for cell in cells if cell["reason"])
    reasons = {reason: number for number, reason in enumerate(distinct, 1)}
    rows = [
        [
            *(one_line(cell["stack"].get(axis, UNKNOWN), 30) for axis in shown),
            cell["as_of"] or UNKNOWN,
            f"{cell['status']} [{reasons[cell['reason']]}]"
            if cell["reason"]
            else count(len(cell["workloads"]), "workload"),
        ]
        for cell in cells
    ]
    recipes = [job.outcome for job in jobs if isinstance(job.outcome, Recipe)]
    names = ", ".join(dict.fromkeys(one_line(job.workload.name) for job in jobs)) or "nothing"
    closing = [
        *filter(None, [plan.coverage]),
        *summary.policy(recipe.lock for recipe in recipes),
        f"{count(len(cells), 'cell')}; {count(len(recipes), 'result')} to get, from {names}.",
        f"To download: {rough_size(document['download'])}. On disk: about "
        f"{rough_size(document['disk'])} more, with a cache budget of {rough_size(budget)}.",
    ]
    if unsized := {
        p.name
        for r in recipes
        for p in r.lock.packages
        if not p.size and p.kind in ("wheel", "sdist")
    }:
        closing.append(f"The index gives no size for {count(len(unsized), 'package')}.")
    notes = [f"[{number}] {reason}" for reason, number in reasons.items()]
    blocks = [
        table(rows, [*map(title, shown), "as of", "plan"]),
        paragraph(notes),
        paragraph(closing),
        render_blocks(predictions.blocks(jobs)).strip(),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
