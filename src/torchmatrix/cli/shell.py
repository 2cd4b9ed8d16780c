"""`torchmatrix shell` opens a shell in one cell."""

import contextlib
from typing import TYPE_CHECKING

import typer

from torchmatrix.cli.common import output
from torchmatrix.cli.common.cells import cell_label, why_not, with_default_workload
from torchmatrix.cli.common.request import takes_request
from torchmatrix.util.errors import TorchmatrixError, UsageError

if TYPE_CHECKING:
    from torchmatrix.analysis.pipeline import Request


@takes_request
def shell(request: "Request") -> None:
    """Open a shell in one cell, in a copy of the workload's folder. --run takes bash's place."""
    from torchmatrix.analysis import pipeline
    from torchmatrix.api.session import Session
    from torchmatrix.model.results import Status, Trial
    from torchmatrix.store import Store

    with contextlib.ExitStack() as held:
        with output.progress() as progress:
            session = Session.for_request(with_default_workload(request), progress)
            plan = pipeline.resolved(held.enter_context(session.opened()), progress)
            store = held.enter_context(contextlib.closing(Store(request.results)))
            labels = list(dict.fromkeys(map(cell_label, plan.jobs)))
            if len(labels) != 1:
                raise UsageError(
                    f"a shell opens in one cell, and these are {len(labels)}",
                    "give one value for each axis, as in -a torch=2.6.0, or --cell",
                )
            job = plan.jobs[0]
            _, runner = pipeline.start(plan, store, progress)
            task = runner.task(job)
            cell = task if isinstance(task, Trial) else runner.ready(job, held)
            if isinstance(cell, Trial):
                error = TorchmatrixError(why_not(job, cell))
                error.exit_code = 3 if cell.status is Status.ERROR else 1
                raise error
            assert not isinstance(task, Trial)
            toolchain = (
                held.enter_context(plan.builder.toolchain()) if job.workload.compiler else None
            )
            slot = held.enter_context(runner.scheduler.trial(0, task.gpus, alone=False))
        argv = job.argv if request.flags.run is not None else ["bash", "--norc"]
        raise typer.Exit(runner.cell_commands.shell(task, cell, slot.gpus, toolchain, argv))
