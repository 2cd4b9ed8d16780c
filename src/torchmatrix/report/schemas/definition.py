"""The shape of a definition file, as types from which its schema is generated.

Nothing is read through these types. The reader in `torchmatrix.definition` has to work without
pydantic, and a test keeps the keys here equal to those that it accepts.
"""

import re
from typing import Annotated, Any, Literal, TypeAlias, TypeVar

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, create_model

from torchmatrix import axes
from torchmatrix.axes.registry import AXES
from torchmatrix.report.schemas.generator import PlainGenerator, Schema

T = TypeVar("T")
OneOrMore: TypeAlias = T | list[T]
Scalar = str | float | bool
Scalars = OneOrMore[Scalar]
# A version cannot be a float, since to TOML 2.10 is 2.1.
Versions = OneOrMore[str | int]
Variables = OneOrMore[str] | dict[str, Scalars]
_Digits = Annotated[str, Field(pattern=r"^[0-9]{1,9}$")]
FromZero = Annotated[int, Field(ge=0)] | _Digits
FromOne = Annotated[int, Field(ge=1)] | _Digits


def _key(description: str) -> Any:
    """Return an optional key with the text that an editor shows for it."""
    return Field(None, description=description)


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid")


def _axis_table() -> Any:
    """Return the type of a table that has a key for each axis in the registry.

    TOML makes a nested table of `pkg.numpy`, and a single key of `"pkg.numpy"`. Both are allowed.
    """
    keys: dict[str, Any] = {}
    quoted: dict[str, Any] = {}
    for name in AXES:
        is_family = name.endswith(".")
        is_software = axes.is_software(f"{name}any" if is_family else name)
        values: Any = Versions if is_software else Scalars
        if is_family:
            keys[name[:-1]] = (dict[str, values], _key(f"The values of each {name}NAME axis."))
            quoted[f"^{re.escape(name)}.+"] = TypeAdapter(values).json_schema()
        else:
            keys[name] = (values, _key(f"The values of the {name} axis."))
    config = ConfigDict(extra="forbid", json_schema_extra={"patternProperties": quoted})
    text = "The values of each axis. Every combination of them is a cell."
    return create_model("Axes", __config__=config, __doc__=text, **keys)


Axes: Any = _axis_table()


class Cells(Axes):  # type: ignore[misc]
    """The cells that have one of the given values on every axis that is named."""

    workload: OneOrMore[str] = _key("The workloads that the entry applies to; all unless set.")


class KnownFailure(Cells):
    """A known failure, which stays red in the table but does not change the exit code."""

    kind: OneOrMore[str] = _key("The kinds of failure that are expected; any unless set.")
    test: OneOrMore[str] = _key("The tests that may fail, by id, file or class; any unless set.")


class Workload(_Table):
    """A command to test. Exit code 0 passes, 125 means "cannot test here", and any other fails."""

    run: str | list[Scalar] = Field(description="The command. It does not run in a shell.")
    requires: OneOrMore[str] = _key("Requirements, requirements files, wheels or project paths.")
    groups: OneOrMore[str] = _key("Dependency groups of the pyproject.toml beside this file.")
    conda: OneOrMore[str] = _key("Conda packages, such as programs and system libraries.")
    artifacts: OneOrMore[str] = _key("Patterns of the files to keep from each trial.")
    params: dict[str, Scalars] = _key("The values for each {NAME} in the command.")
    timeout: str | float = _key("The time limit of each trial, such as 30s; 10m unless set.")
    repeat: FromOne = _key("The number of trials for each result.")
    gpus: FromZero = _key("The least number of GPUs. With fewer, the result is skipped.")
    gpus_wanted: FromZero = _key("The number of GPUs to use if there are that many.")
    ranks: FromOne = _key("The number of copies that run together, as under torchrun.")
    nodes: FromOne = _key("The number of Slurm nodes to spread the ranks over.")
    needs: OneOrMore[str] = _key("Axes that a cell must have for the workload to run in it.")
    mounts: OneOrMore[str] = _key("Data to mount read-only, at its own path.")
    inputs: OneOrMore[str] = _key("Paths whose change calls for a rerun.")
    env: Variables = _key("NAME=value sets a variable, and NAME lets the host's in.")
    network: bool = _key("Whether the cell can use the network.")
    compiler: bool = _key("Whether the cell has GCC, make and ninja from the start.")


class Repository(_Table):
    """The repository behind a git axis, and how its package is built."""

    url: str = _key("A git URL or a local path.")
    build: Literal["auto", "compile", "source"] = _key("Compile, or import the tree as it is.")
    subdirectory: str = _key("The package's folder inside the repository.")
    submodules: bool | Literal["true", "false"] = _key("Whether submodules are checked out.")
    env: Variables = _key("Variables for the build, as NAME=value.")
    gcc: str | float = _key("The version of GCC to build with.")
    modules: OneOrMore[str] = _key("The compiled modules that the build has to produce.")
    options: OneOrMore[str] = _key("Arguments for setup.py, such as --cuda_ext.")
    fallback_options: OneOrMore[str] = _key("Arguments for a setup.py that knows none of env.")
    archs: OneOrMore[str | float] = _key("The GPU architectures to compile for, such as 8.0.")
    requires: OneOrMore[str] = _key("What it needs beyond what pyproject.toml lists.")


class Target(_Table):
    """A machine that is not at hand, for which results are predicted."""

    gpu: str | float = _key("The GPU's model, such as V100, or its compute capability.")
    capability: str | float = _key("The GPU's compute capability, such as 8.6.")
    driver: str | float = _key("The NVIDIA driver, such as 535 or 535.104.05.")
    glibc: str | float = _key("A glibc such as 2.28, or a distribution such as rocky8.")


class Definition(_Table):
    """A definition says which workloads to run on which stacks."""

    as_of: str = _key("The date to resolve dependencies as of, such as 2024-06-30, or today.")
    device: Literal["auto", "gpu", "cpu"] = _key("The default of --device.")
    cover: Literal["all", "pairwise"] = _key("The default of --cover.")
    rules: OneOrMore[str] = _key("Files with your own kinds of failure.")
    axes: Axes = _key("The values of each axis. Every combination of them is a cell.")
    exclude: OneOrMore[Cells] = _key("Each entry drops the cells that match all of its keys.")
    include: OneOrMore[Cells] = _key("Each entry adds whole cells.")
    expect: OneOrMore[KnownFailure] = _key("Known failures.")
    workloads: dict[str, Workload] = _key("The commands to test, by name.")
    git: dict[str, Repository] = _key("The repository of each git.NAME axis.")
    targets: dict[str, Target] = _key("The machines to predict for, by name.")
    slurm: dict[str, Scalars] = _key("Options of sbatch, by their long names.")


def schema() -> Schema:
    """Return the schema of a definition file, without a title. It refuses unknown keys."""
    described = Definition.model_json_schema(schema_generator=PlainGenerator)
    return {key: each for key, each in described.items() if key != "title"}
