"""`run` and `plan`, which take the same arguments."""

import contextlib
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import typer

from torchmatrix.cli import options as o
from torchmatrix.cli import output

if TYPE_CHECKING:
    from torchmatrix.pipeline import Request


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
    mounts: o.Mounts = None,
    inputs: o.Inputs = None,
    env: o.Env = None,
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
    from torchmatrix.pipeline import Request
    from torchmatrix.spec.flags import Flags
    from torchmatrix.trial.runner import Options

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
        command(_request(**{name: given.pop(name) for name in shared}), **given)

    parameters = [*shared.values(), *own]
    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


@takes_request
def run(request: "Request", as_json: o.Json = False) -> None:
    """Run workloads on every stack of a matrix, and print the table."""
    from torchmatrix import pipeline
    from torchmatrix.store import Store

    with (
        output.progress() as progress,
        pipeline.planned(request, progress) as planned,
        contextlib.closing(Store(request.results)) as store,
    ):
        finished = pipeline.execute(planned, store, progress)
    output.conclude(finished, store, "json" if as_json else "terminal")
    raise typer.Exit(finished.exit_code)


@takes_request
def plan(request: "Request", as_json: o.Json = False) -> None:
    """List the cells that `run` would test, their downloads and predictions. Installs nothing."""
    from torchmatrix import pipeline, privacy
    from torchmatrix.report import document
    from torchmatrix.report import plan as report

    with (
        output.progress() as progress,
        pipeline.planned(request, progress, pipeline.Purpose.PLAN) as planned,
    ):
        facts = report.plan_document(planned)
    text = document.dump(privacy.scrub_data(facts)) if as_json else report.render(planned, facts)
    output.write(text if as_json else privacy.scrub(text))
