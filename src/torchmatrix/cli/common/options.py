"""Options that several commands share."""

import enum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Device(enum.StrEnum):
    """The values of --device, which says where workloads may run."""

    AUTO = "auto"
    GPU = "gpu"
    CPU = "cpu"


class Coverage(enum.StrEnum):
    """The values of --cover, which says how many combinations of the axes are run."""

    ALL = "all"
    PAIRWISE = "pairwise"


Script = Annotated[
    list[str] | None,
    Argument(metavar="[SCRIPT [-- ARGS]]", help="Your own script, as the only workload."),
]
Command = Annotated[
    str | None, Option("--run", metavar="COMMAND", help="A command, as the only workload.")
]
Config = Annotated[Path | None, Option("--config", "-c", metavar="FILE", help="The definition.")]
Workloads = Annotated[
    list[str] | None, Option("--workload", "-w", metavar="NAME", help="Only this workload.")
]
Axes = Annotated[
    list[str] | None,
    Option("--axis", "-a", metavar="AXIS=V1,V2", help="Values that replace the definition's."),
]
Only = Annotated[
    bool, Option("--only", help="Ignore the definition's axes, includes and excludes.")
]
CellLabel = Annotated[
    str | None, Option("--cell", metavar="LABEL", help="One cell, named as `nox -l` names it.")
]
Cover = Annotated[
    Coverage | None, Option(help="With pairwise, only enough cells to have each pair of values.")
]
Git = Annotated[
    list[str] | None,
    Option("--git", metavar="NAME[.KEY]=V", help="The URL of a git axis, or another of its keys."),
]
Targets = Annotated[
    list[str] | None,
    Option("--target", metavar="NAME|gpu=M,driver=N,glibc=V", help="Predict for this machine."),
]
TorchIndex = Annotated[
    str | None, Option(metavar="URL", help="A mirror of PyTorch's index of variants and nightlies.")
]
Rules = Annotated[
    list[Path] | None, Option("--rules", metavar="FILE", help="Your own rules for naming failures.")
]
AsOf = Annotated[
    str | None, Option("--as-of", metavar="DATE", help="Resolve as of this date, or 'today'.")
]
LockName = Annotated[
    str | None, Option("--lock", metavar="ID|FILE", help="Install this lock instead of resolving.")
]
Requires = Annotated[
    list[str] | None,
    Option("--requires", metavar="REQ|PATH", help="A requirement, requirements file or project."),
]
Groups = Annotated[
    list[str] | None,
    Option("--group", metavar="NAME", help="A dependency group of the workload's pyproject.toml."),
]
Mounts = Annotated[
    list[str] | None, Option("--mount", metavar="DIR", help="Data, read-only at its own path.")
]
Inputs = Annotated[
    list[str] | None,
    Option("--input", metavar="PATH", help="Data whose change calls for a rerun."),
]
Env = Annotated[
    list[str] | None,
    Option("--env", metavar="NAME[=V]", help="Set a variable, or let the host's in."),
]
Repeat = Annotated[int | None, Option(min=1, metavar="N", help="Top each result up to N trials.")]
Timeout = Annotated[str | None, Option(metavar="30s", help="For each trial; 10m unless set.")]
Gpus = Annotated[int | None, Option(min=0, metavar="N", help="GPUs that each trial needs.")]
Ranks = Annotated[
    int | None, Option(min=1, metavar="N", help="Copies of the command, as under torchrun.")
]
Nodes = Annotated[int | None, Option(min=1, metavar="N", help="Slurm nodes to spread them over.")]
Network = Annotated[bool, Option("--network", help="Give the workload the network.")]
Compiler = Annotated[bool, Option("--compiler", help="Have compilers in the cell from the start.")]
Fresh = Annotated[bool, Option("--fresh", help="Run even what the store already knows.")]
DeviceChoice = Annotated[Device | None, Option(help="With gpu, nothing falls back to the CPU.")]
RuntimeName = Annotated[
    str, Option(metavar="auto|docker|apptainer|process", help="How cells are run.")
]
Executor = Annotated[str, Option(metavar="local|slurm", help="Where trials run.")]
Slurm = Annotated[
    list[str] | None,
    Option("--slurm", metavar="KEY[=V]", help="An option of sbatch, such as account=lab."),
]
Jobs = Annotated[int | None, Option("--jobs", "-j", min=1, metavar="N", help="Trials at once.")]
Results = Annotated[Path, Option(metavar="DIR", help="The folder of the result store.")]
Index = Annotated[str | None, Option(metavar="URL", help="The package index; pip's unless set.")]
Refresh = Annotated[bool, Option("--refresh", help="Ask the indexes again, whatever is cached.")]
Offline = Annotated[bool, Option("--offline", help="Touch no network; `fetch` prepares for it.")]
Json = Annotated[bool, Option("--json", help="Print one JSON document.")]
Conda = Annotated[
    list[str] | None,
    Option("--conda", metavar="NAME", help="A conda package, such as a program or a library."),
]
ModelCaches = Annotated[
    bool, Option("--model-caches", help="Share your Hugging Face and torch caches, read-only.")
]
Tests = Annotated[
    list[str] | None,
    Option("--test", metavar="ID", help="Run and judge only this test of a suite."),
]
