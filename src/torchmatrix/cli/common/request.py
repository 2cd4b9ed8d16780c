"""The arguments of `run`, which several other commands take too."""

import functools
import inspect
import itertools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchmatrix.cli.common import options as o

if TYPE_CHECKING:
    from torchmatrix.analysis.pipeline import Request


def _request(
    script: o.Script = None,
    command: o.Command = None,
    config: o.Config = None,
    workloads: o.Workloads = None,
    axes: o.Axes = None,
    only: o.Only = False,
    cell: o.CellLabel = None,
    cover: o.Cover = None,
    git: o.Git = None,
    targets: o.Targets = None,
    rules: o.Rules = None,
    as_of: o.AsOf = None,
    lock: o.LockName = None,
    requires: o.Requires = None,
    groups: o.Groups = None,
    conda: o.Conda = None,
    model_caches: o.ModelCaches = False,
    mounts: o.Mounts = None,
    inputs: o.Inputs = None,
    env: o.Env = None,
    tests: o.Tests = None,
    repeat: o.Repeat = None,
    timeout: o.Timeout = None,
    gpus: o.Gpus = None,
    ranks: o.Ranks = None,
    nodes: o.Nodes = None,
    network: o.Network = False,
    compiler: o.Compiler = False,
    fresh: o.Fresh = False,
    device: o.DeviceChoice = None,
    runtime: o.RuntimeName = "auto",
    executor: o.Executor = "local",
    slurm: o.Slurm = None,
    jobs: o.Jobs = None,
    results: o.Results = Path("results"),
    index: o.Index = None,
    torch_index: o.TorchIndex = None,
    refresh: o.Refresh = False,
    offline: o.Offline = False,
) -> "Request":
    from torchmatrix.analysis.pipeline import Request
    from torchmatrix.definition.flags import Flags
    from torchmatrix.execution.trial.runner import Options

    flags = Flags(
        script=script or (),
        run=command,
        config=config,
        workloads=workloads or (),
        axes=axes or (),
        only=only,
        as_of=as_of,
        requires=requires or (),
        mounts=mounts or (),
        inputs=inputs or (),
        env=env or (),
        repeat=repeat,
        timeout=timeout,
        gpus=gpus,
        network=network,
        compiler=compiler,
        git=git or (),
        rules=rules or (),
        targets=targets or (),
        cover=cover and cover.value,
        ranks=ranks,
        nodes=nodes,
        slurm=slurm or (),
        groups=groups or (),
        conda=conda or (),
        tests=tests or (),
        model_caches=model_caches,
    )
    options = Options(device.value if device else "", jobs, fresh)
    return Request(
        flags, options, runtime, results, index, refresh, cell, lock, torch_index, offline, executor
    )


def takes_request(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command every option of a request, in place of its first parameter."""
    shared = inspect.signature(_request).parameters
    own = list(inspect.signature(command).parameters.values())[1:]

    @functools.wraps(command)
    def wrapper(**given: Any) -> None:
        from torchmatrix.environments.sources.offline import command_line

        # Only the flags of `torchmatrix` itself can stand before the command's name.
        command_line.set(list(itertools.dropwhile(lambda word: word[:1] == "-", sys.argv[1:])))
        command(_request(**{name: given.pop(name) for name in shared}), **given)

    parameters = [*shared.values(), *own]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper
