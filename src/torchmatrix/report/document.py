"""Runs and results as JSON. Keys may be added; none is removed or changes its meaning."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from torchmatrix.model.results import Result, Run
from torchmatrix.store.privacy import private_path
from torchmatrix.util.json_format import FORMAT

LogPath = Callable[[str], Path]


def dump(document: object, indent: int | None = 1) -> str:
    """One document, with its closing newline."""
    return json.dumps(document, indent=indent, allow_nan=False) + "\n"


def run_facts(run: Run) -> dict[str, Any]:
    """The document of a run, a bisect or an upgrade, less its `results`."""
    apart = ("bisect", "upgrade", "results")
    facts = {name: value for name, value in vars(run).items() if name not in apart}
    return {"format": FORMAT, **facts, **(run.bisect or run.upgrade or {})}


def run_lines(run: Run, log_path: LogPath) -> Iterator[str]:
    """The whole document, with a line for each result: a large one is never held at once."""
    yield dump(run_facts(run)).removesuffix("\n}\n") + ',\n "results": ['
    locks: dict[int, str] = {}
    for number, result in enumerate(run.results):
        if id(result.lock) not in locks:
            locks[id(result.lock)] = json.dumps(result.lock and result.lock.to_json())
        rest = json.dumps(_less_lock(result, run, log_path), allow_nan=False).removesuffix("}")
        yield f'{"," * bool(number)}\n  {rest}, "lock": {locks[id(result.lock)]}}}'
    yield "\n ]\n}\n"


def result_document(result: Result, run: Run, log_path: LogPath) -> dict[str, Any]:
    """One result, complete in itself."""
    return {**_less_lock(result, run, log_path), "lock": result.lock and result.lock.to_json()}


def _less_lock(result: Result, run: Run, log_path: LogPath) -> dict[str, Any]:
    first = {key: getattr(result, key) for key in ("id", "asked", "stack", "workload")}
    return {
        **first,
        **{name: value for name, value in vars(result).items() if name != "lock"},
        "as_of": result.lock and result.lock.as_of,
        "host": run.host_of(result),
        "runtime": run.runtime_of(result),
        "log": result.log and private_path(log_path(result.log)),
    }
