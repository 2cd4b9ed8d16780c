"""Whether a stack works, answered from stored results alone."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from torchmatrix.errors import UsageError, suggest
from torchmatrix.merge import HOST_AXES, merged
from torchmatrix.results import Result, Run, Status
from torchmatrix.spec import axes
from torchmatrix.spec.matrix import Matrix
from torchmatrix.spec.rules import Rule

_WORST_FIRST = ("no", "depends", "unknown", "yes")
_MOST_EVIDENCE = 20


def works(
    runs: Sequence[Run],
    matrix: Matrix,
    asked: Mapping[str, str],
    names: Sequence[str],
    on_gpu: bool,
) -> dict[str, Any]:
    """Yes needs a pass of every workload, and no failure among the results that match."""
    stack = dict(map(_constraint, asked.items()))
    if not stack:
        raise UsageError("name the stack", "for example: ?torch=2.6.0&glibc=2.28")
    known = [workload.name for workload in matrix.workloads]
    for name in set(names) - {*known, *(r.workload for run in runs for r in run.results)}:
        raise UsageError(f"unknown workload {name!r}", suggest(name, known))
    needed = (w for w in matrix.workloads if all(stack.get(a, "none") != "none" for a in w.needs))
    rule = Rule({axis: (value,) for axis, value in stack.items()})
    results = merged(runs).results if runs else ()
    matching = [result for result in results if _matches(rule, result)]
    parts = [
        _of_workload(name, [r for r in matching if r.workload == name], stack, on_gpu)
        for name in names or [workload.name for workload in needed]
    ]
    answer = min((part["answer"] for part in parts), key=_WORST_FIRST.index, default="unknown")
    devices = {part["device"] for part in parts}
    device = None if answer != "yes" else "gpu" if devices == {"gpu"} else "cpu"
    return {"stack": stack, "answer": answer, "device": device, "workloads": parts}


def _constraint(pair: tuple[str, str]) -> tuple[str, str]:
    """One pass within a range, or on what was once the latest, says nothing of the rest."""
    name, spelled = pair
    if name.lower() in HOST_AXES:
        return name.lower(), spelled.strip()
    axis = axes.axis_name(name)
    value = axes.normal_value(axis, spelled)
    moving = value in (axes.LATEST, axes.NIGHTLY, axes.HOST) or axes.is_specifier(value)
    if axes.is_software(axis) and (moving or (axis == "torch" and "+" in value)):
        tip = "give a version, as in torch=2.6.0&cuda=12.4"
        raise UsageError(f"{axis}={spelled} does not name one version", tip)
    return axis, value


def _matches(rule: Rule, result: Result) -> bool:
    """A package that no axis named is known from the lock."""
    locked = result.lock.values(a for a in rule.values if a[:4] == "pkg.") if result.lock else {}
    return rule.matches(result.asked, {**locked, **result.stack})


def _of_workload(
    name: str, results: Iterable[Result], stack: Mapping[str, str], on_gpu: bool
) -> dict[str, Any]:
    saying = [r for r in results if r.status.ran or r.status is Status.INCOMPATIBLE]
    bad = [result for result in saying if result.status is not Status.PASS]
    good = [r for r in saying if r.status is Status.PASS and (r.device == "gpu" or not on_gpu)]
    tested = axes.ordered({axis for r in good for axis in ("glibc", *r.asked)} - stack.keys())
    return {
        "workload": name,
        "answer": ("depends" if good else "no") if bad else "yes" if good else "unknown",
        "device": min((result.device for result in good), default=None),
        "passed_with": {a: sorted({r.stack[a] for r in good if a in r.stack}) for a in tested},
        "evidence": list(map(_evidence, [*bad[:_MOST_EVIDENCE], *good[:_MOST_EVIDENCE]])),
    }


def _evidence(result: Result) -> dict[str, Any]:
    keys = ("id", "stack", "status", "device", "tier", "kind", "root", "reason", "date")
    return {key: getattr(result, key) for key in keys}
