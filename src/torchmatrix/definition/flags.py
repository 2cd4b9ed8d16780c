"""Turn the flags that say what to test into a Matrix."""

import dataclasses
import itertools
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from torchmatrix import axes
from torchmatrix.axes import spelling
from torchmatrix.axes.spelling import Assignment
from torchmatrix.axes.versions import version_matches
from torchmatrix.definition.file import find_definition, load_definition
from torchmatrix.definition.groups import parse_groups
from torchmatrix.definition.matrix import Matrix, parse_as_of
from torchmatrix.definition.model_caches import with_model_caches
from torchmatrix.definition.operators import refuse_operators
from torchmatrix.definition.repository import with_flags
from torchmatrix.definition.requires import Requires, parse_conda, parse_requires
from torchmatrix.definition.runnable import check_runnable, is_test_file
from torchmatrix.definition.slurm import with_options
from torchmatrix.definition.target import chosen_targets
from torchmatrix.definition.workload import (
    Workload,
    existing_path,
    mount_path,
    ranks_per_node,
    split_command,
    variables,
)
from torchmatrix.diagnose.rules import load_rules
from torchmatrix.util.errors import UsageError, suggest
from torchmatrix.util.files import user_path
from torchmatrix.util.text import without_credentials
from torchmatrix.util.units import parse_duration


@dataclass(frozen=True)
class Flags:
    """The flags that say what to test, as the user typed them.

    `script` is the script followed by its own arguments.
    """

    script: Sequence[str] = ()
    run: str | None = None
    config: Path | None = None
    workloads: Sequence[str] = ()
    axes: Sequence[str | Assignment] = ()
    only: bool = False
    as_of: str | None = None
    requires: Sequence[str] = ()
    mounts: Sequence[str] = ()
    inputs: Sequence[str] = ()
    env: Sequence[str] = ()
    repeat: int | None = None
    timeout: str | None = None
    gpus: int | None = None
    network: bool = False
    compiler: bool = False
    git: Sequence[str] = ()
    rules: Sequence[Path] = ()
    targets: Sequence[str] = ()
    cover: str | None = None
    ranks: int | None = None
    nodes: int | None = None
    slurm: Sequence[str] = ()
    conda: Sequence[str] = ()
    model_caches: bool = False
    tests: Sequence[str] = ()
    groups: Sequence[str] = ()

    def for_workload(self, name: str, definition: Path | None) -> tuple[list[str], list[str]]:
        """Return the command-line words that select this one workload with no axes.

        The second list has the script's own arguments, which must come last on a command line.
        """
        words = ["-c", os.path.relpath(definition), "--only"] if definition else []
        if self.run is not None:
            words += ["--run", self.run]
        elif not self.script:
            words += ["-w", name]
        lists = {
            "--requires": self.requires,
            "--group": self.groups,
            "--conda": self.conda,
            "--test": self.tests,
            "--mount": self.mounts,
            "--input": self.inputs,
            "--env": self.env,
            "--rules": list(map(str, self.rules)),
            "--git": list(map(without_credentials, self.git)),
            "--slurm": self.slurm,
        }
        words += [word for flag, values in lists.items() for v in values for word in (flag, v)]
        single = {
            "--as-of": self.as_of,
            "--repeat": self.repeat,
            "--timeout": self.timeout,
            "--gpus": self.gpus,
            "--ranks": self.ranks,
            "--nodes": self.nodes,
        }
        words += [w for flag, v in single.items() if v is not None for w in (flag, str(v))]
        words += ["--network"] * self.network + ["--compiler"] * self.compiler
        words += ["--model-caches"] * self.model_caches
        last = ["--", *self.script[1:]] if self.script[1:] else []
        return [*self.script[:1], *words], last


def build_matrix(flags: Flags) -> Matrix:
    """Return the Matrix of the definition, where one applies, with the flags overriding it."""
    own = _own_workload(flags)
    matrix = (
        Matrix() if own and not flags.config else load_definition(find_definition(flags.config))
    )
    workloads = [_with_flags(workload, flags) for workload in own or _chosen(matrix, flags)]
    for workload in workloads:
        check_runnable(workload.command, workload.folder)
    if flags.only:
        matrix = dataclasses.replace(matrix, axes={}, include=(), exclude=())
    given: dict[str, tuple[str, ...]] = {}
    for axis, values in map(spelling.parse_assignment, flags.axes):
        given[axis] = tuple(dict.fromkeys([*given.get(axis, ()), *values]))
    # A flag narrows the run, so an extra cell stays only if it has one of the given values.
    include = tuple(
        cell
        for cell in matrix.include
        if all(cell.asked.get(axis) in values for axis, values in given.items())
    )
    if own:
        include = tuple(dataclasses.replace(cell, workloads=()) for cell in include)
    used = {name for workload in workloads for name in workload.placeholders}
    defined = {name for workload in matrix.workloads for name in workload.placeholders}
    check_params(list(given), used)
    check_params(
        [axis for cell in (matrix.axes, *(c.asked for c in include)) for axis in cell],
        used | defined,
    )
    return dataclasses.replace(
        matrix,
        axes={**_not_displaced(matrix.axes, given), **given},
        include=include,
        workloads=tuple(workloads),
        as_of=parse_as_of(flags.as_of) if flags.as_of else matrix.as_of,
        repositories=with_flags(matrix.repositories, flags.git),
        targets=chosen_targets(matrix.targets, flags.targets),
        pairwise=flags.cover == "pairwise" if flags.cover else matrix.pairwise,
        slurm=with_options(matrix.slurm, flags.slurm),
    )


def _not_displaced(
    defined: Mapping[str, tuple[str, ...]], given: Mapping[str, tuple[str, ...]]
) -> dict[str, tuple[str, ...]]:
    """Return the definition's axes, less those that the axes from flags make meaningless.

    An image has its own glibc, and an existing environment has all of its own software.
    """
    named = {a: given[a] for a in ("python", "torch", "image") if a in given}
    cells = [
        {
            axis: spelling.normal_value(axis, value)
            for axis, value in zip(named, values, strict=True)
        }
        for values in itertools.product(*named.values())
    ]
    return {
        axis: values
        for axis, values in defined.items()
        if not all(axes.is_decided_by_environment(axis, cell) for cell in cells)
    }


def check_params(names: list[str], used: set[str]) -> None:
    """Refuse a param axis that is not in `used`, since it would change nothing."""
    for axis in names:
        name = axes.of(axis).member
        if axes.is_param(axis) and name not in used:
            raise UsageError(
                f"no workload uses {axis}",
                f"put {{{name}}} in its command, as in: train.py -- --{name} '{{{name}}}'",
            )


def check_not_pinned(ends: Iterable[Mapping[str, str]], workloads: Iterable[Workload]) -> None:
    """Refuse to compare versions of a package that a workload's requirements pin to one.

    The cell would not install, and that conflict would be blamed on the release.
    """
    required = [Requirement(text) for each in workloads for text in each.requires.packages]
    for axis, value in (item for end in ends for item in end.items()):
        name, version = axes.of(axis).member, value.removeprefix("==")
        for requirement in (r for r in required if canonicalize_name(r.name) == name):
            pin = re.fullmatch(r"==([^,*=]+)", str(requirement.specifier))
            is_release = axes.is_version_axis(axis) and re.fullmatch(r"\d+(\.\d+)*", version)
            if (
                pin
                and is_release
                and not requirement.marker
                and not version_matches(value, Version(pin[1]))
            ):
                raise UsageError(
                    f"the workload requires {requirement}, so it cannot be tried on {version}",
                    f"leave the version out of that requirement, as in --requires {name}",
                )


def _own_workload(flags: Flags) -> list[Workload]:
    if sum(map(bool, (flags.script, flags.run is not None, flags.workloads))) > 1:
        raise UsageError("give only one of a script, --run and --workload")
    if flags.run is not None:
        command = split_command(flags.run)
        python = command[0].startswith("python")
        name = next((w for w in command[python:] if not w.startswith("-")), command[0])
        name = command[0] if "-c" in command[:2] else Path(name).stem
        return [Workload(name, command, Path.cwd())]
    if not flags.script:
        return []
    script = user_path(flags.script[0])
    if not script.is_file():
        nearby = [path.name for path in script.parent.glob("*.py")]
        tip = suggest(script.name, nearby) if nearby else ""
        if "=" in script.name or not tip.startswith("did"):
            tip = "use -a for each axis, -w for a workload, --run for a command"
        raise UsageError(f"there is no script {flags.script[0]!r}", tip)
    if script.suffix == ".toml":
        raise UsageError(f"{script} is a definition, not a script", f"write: -c {script}")
    script = script.resolve()
    start = ("bash",) if script.suffix == ".sh" else ("python",)
    name = os.curdir + os.sep + script.name if script.name.startswith("-") else script.name
    command = (*start, name, *flags.script[1:])
    refuse_operators(command, quoted=True)
    if is_test_file(script):
        command = ("python", "-m", "pytest", *command[1:])
        return [Workload(script.stem, command, script.parent, Requires(("pytest",)))]
    return [Workload(script.stem, command, script.parent)]


def _chosen(matrix: Matrix, flags: Flags) -> list[Workload]:
    by_name = {workload.name: workload for workload in matrix.workloads}
    if not by_name:
        raise UsageError(
            f"{matrix.source} has no workloads",
            'add [workloads.NAME] with run = "...", or give a script or --run',
        )
    names = [
        n for text in flags.workloads for n in ([text] if text in by_name else text.split(","))
    ]
    for name in names:
        if name not in by_name:
            raise UsageError(f"unknown workload {name!r}", suggest(name, by_name))
    return [by_name[name] for name in dict.fromkeys(names or by_name)]


def _with_flags(workload: Workload, flags: Flags) -> Workload:
    here = Path.cwd()
    workload = with_model_caches(workload) if flags.model_caches else workload
    ranks, nodes = flags.ranks or workload.ranks, flags.nodes or workload.nodes
    wanted = workload.gpus_wanted
    if wanted and (flags.ranks or flags.nodes):
        wanted = max(workload.gpus, ranks_per_node(ranks, nodes))
    return dataclasses.replace(
        workload,
        requires=workload.requires
        + parse_requires(flags.requires, here)
        + parse_groups(flags.groups, workload.folder)
        + parse_conda(flags.conda),
        mounts=workload.mounts + tuple(mount_path(path, here) for path in flags.mounts),
        inputs=workload.inputs + tuple(existing_path(p, here, "--input") for p in flags.inputs),
        env={**workload.env, **variables(list(flags.env))},
        rules=(*(rule for path in flags.rules for rule in load_rules(path)), *workload.rules),
        repeat=flags.repeat or workload.repeat,
        timeout=parse_duration(flags.timeout, "--timeout") if flags.timeout else workload.timeout,
        gpus=workload.gpus if flags.gpus is None else flags.gpus,
        gpus_wanted=wanted if flags.gpus is None else flags.gpus,
        tests=tuple(dict.fromkeys(flags.tests)),
        ranks=ranks,
        nodes=nodes,
        network=workload.network or flags.network,
        compiler=workload.compiler or flags.compiler,
    )
