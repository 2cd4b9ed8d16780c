"""Finding the newest of the tested stacks that passes every workload."""

import contextlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from packaging.version import InvalidVersion, Version

from torchmatrix import axes
from torchmatrix.analysis import verdict_checks
from torchmatrix.definition.rules import Rule
from torchmatrix.model import standing
from torchmatrix.model.lock import Locked
from torchmatrix.model.reports.parsing import changes_of
from torchmatrix.model.results import Result, Run, Status

_DECIDING = ("torch", "cuda", "cudnn", "nccl", "pkg", "python", "glibc")


@dataclass
class Candidate:
    """One stack on one kind of GPU and driver, with the result that counts for each workload.

    `history` has every result of each workload, oldest first.
    """

    host: Mapping[str, Any]
    results: dict[str, Result] = field(default_factory=dict)
    regressed: set[str] = field(default_factory=set)
    history: dict[str, list[tuple[Result, Run]]] = field(default_factory=dict)

    @property
    def stack(self) -> dict[str, str]:
        """Return the stack's axis values, without the params, which belong to the workloads."""
        values = {a: v for result in self.results.values() for a, v in result.stack.items()}
        return {a: values[a] for a in axes.ordered(values) if not axes.is_param(a)}

    def objection(self, wanted: Iterable[str], on_gpu: bool) -> str | None:
        """Return why the stack does not pass all the wanted workloads, or None if it does.

        A workload that went wrong is named before one that was not run, since that says more.
        """
        for name in sorted(wanted, key=lambda name: name not in self.results):
            result = self.results.get(name)
            if result is None:
                return f"{name} was not run"
            if result.status is not Status.PASS:
                return f"{name}: {result.status}, {result.root or result.reason}"
            if doubt := verdict_checks.doubt_about_recommending(result, self.history.get(name, ())):
                return f"{name} passed, but {doubt}"
            if name in self.regressed:
                return f"{name} passed, but an upgrade to this stack found it regressed"
            if on_gpu and result.device != "gpu":
                return f"{name} passed only on the CPU"
        versions: dict[str, str] = {}
        clash = (
            p.name
            for p in self.packages(wanted)
            if versions.setdefault(p.name, p.version) != p.version
        )
        return next(
            (f"its workloads passed with different versions of {name}" for name in clash), None
        )

    def packages(self, wanted: Iterable[str]) -> list[Locked]:
        """Return the packages in the locks of these workloads, each version once."""
        locks = (self.results[name].lock for name in wanted)
        found = {(p.name, p.version): p for lock in locks if lock for p in lock.packages}
        return [found[key] for key in sorted(found)]


def candidates(runs: Iterable[Run], constraints: Rule) -> tuple[list[Candidate], list[str]]:
    """Return the tested stacks, newest first, and the workloads that a stack has to pass.

    `runs` must be oldest first. Where a workload has several results on a stack,
    `torchmatrix.model.standing` decides which one counts.
    """
    found: dict[object, Candidate] = {}
    wanted: dict[str, None] = {}
    with_git = any(map(axes.is_git_axis, constraints.values))
    for run in runs:
        verdicts = {change.to_result: change.change for change in changes_of(run)}
        for result in run.results:
            chosen = not constraints.workloads or result.workload in constraints.workloads
            # A pass of conda's builds says nothing of the wheels that would be recommended.
            by_conda = result.lock and any(package.provides for package in result.lock.conda)
            existing = result.lock and (result.lock.as_of is None or by_conda)
            is_partial = result.tests and result.tests["followed"]
            if not chosen or not result.status.tells or existing or is_partial:
                continue
            params = axes.members(result.stack, "param")
            name = " ".join([result.workload, *(f"{n}={v}" for n, v in params.items())])
            if not constraints.matches(result.asked, result.stack, result.workload):
                continue
            host = run.host_of(result)
            key = (_identity(result), tuple(dict.fromkeys(host["gpus"])), host["driver"])
            candidate = found.setdefault(key, Candidate(host))
            candidate.history.setdefault(name, []).append((result, run))
            if result.id in verdicts:
                candidate.regressed -= {name}
                candidate.regressed |= {name} if verdicts[result.id] == "regressed" else set()
            # A workload that only Apex cells have is no demand on a stack without Apex.
            if with_git or constraints.workloads or not axes.commits(result.stack):
                wanted[name] = None
    for candidate in found.values():
        for name, history in candidate.history.items():
            result = candidate.results[name] = standing.worst(
                standing.latest_of_each_place(history)
            )
            candidate.host = next(run.host_of(r) for r, run in history if r.id == result.id)
    return sorted(found.values(), key=lambda c: _age(c.stack), reverse=True), list(wanted)


def _identity(result: Result) -> tuple[tuple[str, str], ...]:
    named = {"torch", "python", "glibc", "pkg.numpy", *result.asked}
    unset = (axes.NONE, axes.BUNDLED, axes.DEFAULT)
    kept = (a for a in named & result.stack.keys() if result.asked.get(a, "").lower() not in unset)
    return tuple((a, result.stack[a]) for a in sorted(kept) if not axes.is_param(a))


def _age(stack: Mapping[str, str]) -> list[Sequence[Version]]:
    def version(text: str) -> Version:
        with contextlib.suppress(InvalidVersion):
            return Version(text)
        return Version("0")

    return [
        [version(v) for a, v in stack.items() if a.partition(".")[0] == family]
        for family in _DECIDING
    ]
