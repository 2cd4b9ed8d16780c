"""Runs and results as JSON. Keys may be added; none is removed or changes its meaning."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from torchmatrix.privacy import private_path
from torchmatrix.results import FORMAT, Result, Run

LogPath = Callable[[str], Path]


def dump(document: object, indent: int | None = 1) -> str:
    """One document, with its closing newline."""
    return json.dumps(document, indent=indent, allow_nan=False) + "\n"


def run_document(run: Run, log_path: LogPath) -> dict[str, Any]:
    """What `run`, `bisect`, `upgrade` and `report` print as JSON."""
    results = [result_document(result, run, log_path) for result in run.results]
    facts = {name: value for name, value in vars(run).items() if name not in ("bisect", "upgrade")}
    return {"format": FORMAT, **facts, **(run.bisect or run.upgrade or {}), "results": results}


def result_document(result: Result, run: Run, log_path: LogPath) -> dict[str, Any]:
    """One result, complete in itself."""
    first = {key: getattr(result, key) for key in ("id", "asked", "stack", "workload")}
    return {
        **first,
        **vars(result),
        "as_of": result.lock and result.lock.as_of,
        "lock": result.lock and result.lock.to_json(),
        "host": run.host_of(result),
        "runtime": run.runtime_of(result),
        "log": result.log and private_path(log_path(result.log)),
    }
