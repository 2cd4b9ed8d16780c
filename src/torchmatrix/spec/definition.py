"""Reading a definition file into a Matrix."""

import itertools
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from torchmatrix import resources
from torchmatrix.errors import UsageError, suggest
from torchmatrix.spec import axes
from torchmatrix.spec.files import read_text
from torchmatrix.spec.matrix import Matrix, parse_as_of
from torchmatrix.spec.requires import parse_requires
from torchmatrix.spec.rules import Rule
from torchmatrix.spec.workload import (
    Workload,
    existing_path,
    mount_path,
    split_command,
    variables,
)
from torchmatrix.units import parse_duration

_TOP_KEYS = ("axes", "exclude", "include", "expect", "workloads", "as_of")
_COUNTS = {"gpus": 0, "gpus_wanted": 0, "repeat": 1}
_SWITCHES = ("network", "compiler")
_WORKLOAD_KEYS = (
    *("run", "requires", "params", "timeout", "mounts", "inputs", "env"),
    *_COUNTS,
    *_SWITCHES,
)


class _Decimal(str):
    """A TOML float as it was typed: as a number, 2.10 would be 2.1."""


def find_definition(named: Path | None = None) -> Path:
    """The named file, else ./matrix.toml, ./matrix/default.toml, or the bundled one."""
    if named:
        return named
    nearby = (Path("matrix.toml"), Path("matrix/default.toml"))
    return next(filter(Path.is_file, nearby), resources.bundled("matrix") / "default.toml")


def load_definition(path: Path) -> Matrix:
    """Paths in it are relative to its folder, which is also where its workloads run."""
    text = read_text(path)
    try:
        return _matrix(tomllib.loads(text, parse_float=_Decimal), path.absolute())
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"{path} is not valid TOML: {error}", 'text and versions need quotes, as in "2.5.1"'
        ) from None
    except UsageError as error:
        raise UsageError(f"{path}: {error.message}", error.tip) from None


def _matrix(document: dict[str, Any], path: Path) -> Matrix:
    document = _table(document, "the top level", _TOP_KEYS)
    workloads = tuple(
        _workload(name, entry, path.parent.resolve())
        for name, entry in _table(document.get("workloads", {}), "[workloads]").items()
    )
    names = [workload.name for workload in workloads]
    return Matrix(
        axes=_axes(document.get("axes", {}), "[axes]"),
        workloads=workloads,
        exclude=tuple(_rule(entry, "exclude", names) for entry in _entries(document, "exclude")),
        include=tuple(cell for entry in _entries(document, "include") for cell in _cells(entry)),
        expect=tuple(_rule(entry, "expect", names) for entry in _entries(document, "expect")),
        as_of=parse_as_of(document["as_of"]) if "as_of" in document else None,
        source=path,
    )


def _table(value: object, where: str, keys: tuple[str, ...] = ()) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise UsageError(f"{where} must be a table, not {value!r}")
    if not keys:
        return value
    table = {key.lower().replace("-", "_"): entry for key, entry in value.items()}
    if len(table) < len(value):
        raise UsageError(f"a key appears twice in {where}, spelled in two ways")
    for key in table:
        if key not in keys:
            raise UsageError(f"unknown key {key!r} in {where}", suggest(key, keys))
    return table


def _entries(document: Mapping[str, Any], key: str) -> list[dict[str, Any]]:
    entries = [_table(entry, f"[[{key}]]") for entry in _listed(document.get(key, []))]
    if not all(entries):
        raise UsageError(f"an [[{key}]] entry is empty", 'give it a key, such as torch = "2.5.1"')
    return entries


def _listed(value: object) -> list[object]:
    return value if isinstance(value, list) else [value]


def _texts(value: object, where: str) -> list[str]:
    texts = []
    for item in _listed(value):
        if not isinstance(item, str | int):
            raise UsageError(f"{where}: {item!r} is not text")
        texts.append(str(item).lower() if isinstance(item, bool) else str(item))
    return texts


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, dict) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _axes(table: object, where: str) -> dict[str, tuple[str, ...]]:
    parsed: dict[str, tuple[str, ...]] = {}
    for spelled, value in _flattened(_table(table, where)):
        axis = axes.axis_name(spelled)
        if axis in parsed:
            raise UsageError(f"{axis} appears twice in {where}")
        for item in _listed(value):
            if isinstance(item, _Decimal) and axes.is_version_axis(axis):
                raise UsageError(
                    f"{axis} = {item} in {where} is a number, and to TOML 2.10 is 2.1",
                    f'put it in quotes: "{item}"',
                )
        parsed[axis] = tuple(dict.fromkeys(_texts(value, f"{axis} in {where}")))
        if not parsed[axis]:
            raise UsageError(f"{axis} in {where} has no values")
        for text in parsed[axis]:
            axes.normal_value(axis, text)
    return parsed


def _cells(entry: Mapping[str, Any]) -> list[dict[str, str]]:
    values = _axes(entry, "[[include]]")
    return [dict(zip(values, cell, strict=True)) for cell in itertools.product(*values.values())]


def _rule(entry: Mapping[str, Any], section: str, workloads: list[str]) -> Rule:
    where = f"[[{section}]]"
    rest = dict(entry)
    names = _texts(rest.pop("workload", []), where)
    for name in names:
        if name not in workloads:
            raise UsageError(f"unknown workload {name!r} in {where}", suggest(name, workloads))
    kinds = _texts(rest.pop("kind", []), where) if section == "expect" else []
    known = list(resources.data("failures")["kinds"])
    for kind in kinds:
        if kind not in known:
            raise UsageError(f"unknown kind {kind!r} in {where}", suggest(kind, known))
    return Rule(_axes(rest, where), tuple(names), tuple(kinds))


def _workload(name: str, entry: object, folder: Path) -> Workload:
    where = f"[workloads.{name}]"
    table = _table(entry, where, _WORKLOAD_KEYS)

    def texts(key: str) -> list[str]:
        return _texts(table.get(key, []), f"{key} in {where}")

    if not texts("run"):
        raise UsageError(f"{where} has no 'run'", 'add one, such as run = "python train.py"')
    options: dict[str, Any] = {key: table[key] for key in (*_COUNTS, *_SWITCHES) if key in table}
    for key, value in options.items():
        if key in _SWITCHES and not isinstance(value, bool):
            raise UsageError(f"{key} in {where} must be true or false, not {value!r}")
        if key in _COUNTS and (type(value) is not int or value < _COUNTS[key]):
            raise UsageError(f"{key} in {where} must be a whole number from {_COUNTS[key]} up")
    options.setdefault("gpus_wanted", max(1, options.get("gpus", 0)))
    if options["gpus_wanted"] < options.get("gpus", 0):
        raise UsageError(f"gpus_wanted in {where} is below gpus, which is the minimum")
    if "timeout" in table:
        options["timeout"] = parse_duration(str(table["timeout"]), f"timeout in {where}")
    if isinstance(table.get("env"), dict):
        table["env"] = [
            f"{key}={text}" for key, value in table["env"].items() for text in _texts(value, where)
        ]
    params = _axes({"param": table["params"]}, where) if table.get("params") else {}
    workload = Workload(
        name=name,
        command=tuple(texts("run"))
        if isinstance(table["run"], list)
        else split_command(texts("run")[0]),
        folder=folder,
        requires=parse_requires(texts("requires"), folder),
        params={axis.removeprefix("param."): values for axis, values in params.items()},
        mounts=tuple(mount_path(path, folder) for path in texts("mounts")),
        inputs=tuple(existing_path(path, folder, "inputs") for path in texts("inputs")),
        env=variables(texts("env")),
        **options,
    )
    for unused in workload.params.keys() - workload.placeholders:
        raise UsageError(f"{where} never uses its param {unused!r}", f"put {{{unused}}} in 'run'")
    return workload
