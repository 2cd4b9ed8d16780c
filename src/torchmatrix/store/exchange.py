"""Exporting runs to one file and importing them, to carry them from one store to another."""

import dataclasses
import gzip
import json
import re
import zlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from torchmatrix.model.lock import Lock
from torchmatrix.model.reports.bisect import BisectReport
from torchmatrix.model.reports.commands import ImportOutcome
from torchmatrix.model.reports.parsing import Malformed, changes_of, from_json
from torchmatrix.model.reports.upgrade import UpgradeReport
from torchmatrix.model.results import LOADED, TIERS, Run
from torchmatrix.model.shapes import CallStacks, Host, LoggedError, Prediction
from torchmatrix.store import Store, privacy
from torchmatrix.util.digest import digest
from torchmatrix.util.errors import UsageError
from torchmatrix.util.units import GIB, MIB, rough_size

EXPORT_FORMAT = 1
_KIND = "torchmatrix-export"
_LARGEST = 2 * GIB
_TIP = "`torchmatrix export` writes one"


@dataclass(frozen=True)
class Bundle:
    """The content of an exported file: its runs, and the text of their logs by name."""

    runs: Sequence[Run]
    logs: Mapping[str, str]


@dataclass(frozen=True)
class _CheckedResult:
    """The records of an exported result, which a `Result` holds unchecked."""

    host: Host | None = None
    predictions: Sequence[Prediction] = ()
    followed: Sequence[LoggedError] = ()
    stacks: Sequence[CallStacks] = ()


@dataclass(frozen=True)
class _CheckedRun:
    """The host and the report of an exported run, which a `Run` holds unchecked."""

    host: Host
    results: list[_CheckedResult]
    bisect: BisectReport | None = None
    upgrade: UpgradeReport | None = None


@dataclass(frozen=True)
class _Checked:
    """The parts of an exported file that have to be sound before its runs can be built."""

    runs: list[_CheckedRun]
    locks: dict[str, Lock]


def export(store: Store, runs: Iterable[Run]) -> str:
    """Return the runs as the text of one file, with the bisects that any upgrade refers to.

    Each lock and each log is written only once.
    """
    chosen = {run.id: run for run in runs}
    inner = {c.bisect.id for run in chosen.values() for c in changes_of(run) if c.bisect}
    chosen = {name: store.run(name) for name in store.run_ids() if name in inner} | chosen
    results = [result for run in chosen.values() for result in run.results]
    keys = {r.lock: digest(r.lock.to_json()) for r in results if r.lock}
    paths = {result.log: store.log_path(result.log) for result in results if result.log}
    document = {
        "kind": _KIND,
        "format": EXPORT_FORMAT,
        "runs": [
            {
                **vars(run),
                "results": [{**vars(r), "lock": r.lock and keys[r.lock]} for r in run.results],
            }
            for run in chosen.values()
        ],
        "locks": {key: lock.to_json() for lock, key in keys.items()},
        "logs": {n: p.read_text("utf-8", "replace") for n, p in paths.items() if p.exists()},
    }
    return json.dumps(document, allow_nan=False) + "\n"


def read(path: Path, check: Callable[[Run], object]) -> Bundle:
    """Read an exported file, and check all of it, since it comes from elsewhere."""
    try:
        with path.open("rb") as stream:
            zipped = stream.peek(2)[:2] == b"\x1f\x8b"
            source, content = gzip.GzipFile(fileobj=stream) if zipped else stream, bytearray()
            # A read reserves all the memory that it may need, however small the file is.
            while block := source.read(MIB):
                content += block
                if len(content) > _LARGEST:
                    raise UsageError(
                        f"{path} holds over {rough_size(_LARGEST)}", "export fewer runs"
                    )
        document = json.loads(content, parse_constant=_refuse)
    except (ValueError, EOFError, RecursionError, zlib.error, gzip.BadGzipFile):
        raise UsageError(f"{path} is not an export, or is cut short", _TIP) from None
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    if not isinstance(document, dict) or document.get("kind") != _KIND:
        raise UsageError(f"{path} is not an export", _TIP)
    if not isinstance(document.get("format"), int):
        raise UsageError(f"{path} is damaged (its format is not a number)", "export it again")
    if document["format"] != EXPORT_FORMAT:
        raise UsageError(
            f"{path} has format {document.get('format')!r}, and this version reads {EXPORT_FORMAT}",
            "upgrade torchmatrix",
        )
    try:
        return _bundle(document, check)
    except Malformed as error:
        problem = str(error)
    except KeyError as error:
        problem = f"it lacks {error}"
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        problem = f"{type(error).__name__}: {error}"
    raise UsageError(f"{path} is damaged ({problem})", "export it again")


def _refuse(constant: str) -> None:
    raise ValueError(constant)


def _bundle(document: dict[str, Any], check: Callable[[Run], object]) -> Bundle:
    locks = from_json(_Checked, document).locks
    for result in (result for run in document["runs"] for result in run["results"]):
        result["lock"] = result["lock"] and locks[result["lock"]]
    bundle = from_json(Bundle, document)
    for run in bundle.runs:
        if not re.fullmatch(r"[0-9a-f]{8}", run.id) or run.merged:
            raise ValueError(f"bad run {run.id!r}")
        for result in run.results:
            known = result.tier in TIERS and result.loaded.keys() >= set(LOADED)
            if not known or not re.fullmatch(rf"{run.id}\.[1-9]\d{{0,8}}", result.id):
                raise ValueError(f"bad result {result.id!r}")
        check(run)
    return bundle


def add(store: Store, bundles: Iterable[Bundle]) -> dict[str, ImportOutcome]:
    """Add all of the bundles' runs to the store, or none if one is refused.

    Return, for the id of each run, whether it was "new", "completed" or "known".

    No trial comes along, so nothing that ran elsewhere is ever reused as if it had run here.
    An export has no artifacts, so an imported result names none.
    """
    outcomes: dict[str, ImportOutcome] = {}
    runs = sorted(((run, b.logs) for b in bundles for run in b.runs), key=lambda x: x[0].date)
    with store.db.transaction():
        for run, logs in runs:
            old = store.run(run.id) if run.id in store.run_ids() else None
            if old and (old.date, old.host) != (run.date, privacy.scrub_data(run.host)):
                raise UsageError(
                    f"this store has another run with the id {run.id}",
                    "import into a folder of its own with --results",
                )
            if old and _extent(run) <= _extent(old):
                outcomes.setdefault(run.id, "known")
                continue
            names = {r.log for r in run.results if r.log in logs}
            kept = {name: store.keep_log(logs[name]) for name in names if name}
            store.add_run(run)
            store.add_results(
                run.id,
                {
                    int(r.id.partition(".")[2]) - 1: dataclasses.replace(
                        r, log=kept.get(r.log or ""), artifacts={}
                    )
                    for r in run.results
                },
            )
            outcomes[run.id] = outcomes.get(run.id, "completed") if old else "new"
    return outcomes


def _extent(run: Run) -> tuple[bool, int, int]:
    """Return how far a run had got, since it can be exported while it is under way."""
    return not run.is_plain, len(run.results), sum(result.runs for result in run.results)
