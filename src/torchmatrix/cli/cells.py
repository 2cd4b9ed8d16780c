"""`image` and `shell`, which take the arguments of `run` and hand over a cell itself."""

import contextlib
import dataclasses
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from torchmatrix.cli import options as o
from torchmatrix.cli import output
from torchmatrix.cli.testing import takes_request
from torchmatrix.errors import EngineError, TorchmatrixError, UsageError

if TYPE_CHECKING:
    from torchmatrix.pipeline import Request
    from torchmatrix.resolve.recipe import Job
    from torchmatrix.results import Trial

_TAG = re.compile(
    r"[a-z\d][a-z\d._-]*(:\d+(?=/))?(/[a-z\d][a-z\d._-]*)*(:\w[\w.-]{0,127})?", re.ASCII
)


def _bare(request: "Request") -> "Request":
    """Where axes are given and no workload is, the flags are the whole matrix."""
    flags = request.flags
    named = flags.script or flags.run is not None or flags.workloads or flags.config or request.cell
    if named or not (flags.axes or request.lock):
        return request
    return dataclasses.replace(request, flags=dataclasses.replace(flags, run="bash"))


def _label(job: "Job") -> str:
    from torchmatrix.spec import axes

    return axes.label({a: job.stack[a] for a in ("torch", *job.asked) if a in job.stack})


def _why_not(job: "Job", trial: "Trial") -> str:
    return f"{_label(job)}: {trial.status}: " + " ".join(filter(None, [trial.reason, trial.root]))


@takes_request
def image(
    request: "Request",
    tag: Annotated[
        str | None, Option("--tag", "-t", metavar="NAME[:TAG]", help="torchmatrix-cell unless set.")
    ] = None,
    context: Annotated[
        Path | None, Option(metavar="DIR", help="Write the build context here, and build nothing.")
    ] = None,
    as_json: o.Json = False,
) -> None:
    """Bake each cell into a self-contained image, or write its build context."""
    from torchmatrix import pipeline
    from torchmatrix.bake import Baker, split_tag
    from torchmatrix.report import document
    from torchmatrix.resolve.recipe import Recipe
    from torchmatrix.results import FORMAT, Status, Trial
    from torchmatrix.store import Store

    if tag and (context or not _TAG.fullmatch(tag)):
        raise UsageError(
            "give only one of --tag and --context"
            if context
            else f"{tag!r} is not an image's name",
            "write it like team/torch:2.6",
        )
    if context and context.exists() and (not context.is_dir() or any(context.iterdir())):
        raise UsageError(f"--context {context} is not an empty folder")
    if not context:
        if request.runtime in ("apptainer", "process"):
            raise UsageError("an image is baked by Docker", "--context needs no engine")
        request = dataclasses.replace(request, runtime="docker")
    made, statuses = [], set()
    with (
        output.progress() as progress,
        pipeline.planned(_bare(request), progress, pipeline.Purpose.BAKE) as plan,
        contextlib.closing(Store(request.results)) as store,
    ):
        jobs = {j.outcome.key if isinstance(j.outcome, Recipe) else _label(j): j for j in plan.jobs}
        several = len(plan.recipes) > 1
        if several and tag and split_tag(tag)[0] != tag:
            raise UsageError(
                f"{tag} can name only one of {len(plan.recipes)} cells", "leave out its tag"
            )
        if any(recipe.own for recipe in plan.recipes):
            raise UsageError("an existing environment has nothing to bake", "name a torch")
        if any(recipe.ground and recipe.ground.path for recipe in plan.recipes):
            raise UsageError("only an image that Docker holds can be baked upon")
        if any("\n" in value for job in plan.jobs for value in job.stack.values()):
            raise UsageError("an image cannot hold a variable with a line break")
        try:
            _, runner = pipeline.start(plan, store, progress)
        except EngineError as error:
            raise EngineError(error.message, "--context needs no engine") from None
        for job in jobs.values():
            with contextlib.ExitStack() as lease:
                cell = runner.ready(job, lease)
                if isinstance(cell, Trial):
                    progress.note(_why_not(job, cell))
                    statuses.add(cell.status)
                    continue
                assert isinstance(job.outcome, Recipe)
                baker = Baker(job, job.outcome, cell.layers, plan.builder.cache.folder)
                with progress.working(f"baking {_label(job)}"):
                    if context:
                        baker.write_context(where := context / baker.name if several else context)
                        made.append({"stack": job.stack, "context": str(where)})
                    else:
                        name = (
                            tag
                            if tag and not several
                            else f"{tag or 'torchmatrix-cell'}:{baker.name}"
                        )
                        baker.bake(name)
                        made.append({"stack": job.stack, "tag": name})
    lines = "".join(f"{each.get('tag') or each['context']}\n" for each in made)
    output.write(document.dump({"format": FORMAT, "images": made}) if as_json else lines)
    raise typer.Exit(3 if Status.ERROR in statuses else int(Status.FAIL in statuses or not made))


@takes_request
def shell(request: "Request") -> None:
    """Open a shell in one cell, in a copy of the workload's folder. --run takes bash's place."""
    from torchmatrix import pipeline
    from torchmatrix.results import Status, Trial
    from torchmatrix.store import Store

    with contextlib.ExitStack() as held:
        with output.progress() as progress:
            plan = held.enter_context(pipeline.planned(_bare(request), progress))
            store = held.enter_context(contextlib.closing(Store(request.results)))
            labels = list(dict.fromkeys(map(_label, plan.jobs)))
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
                error = TorchmatrixError(_why_not(job, cell))
                error.exit_code = 3 if cell.status is Status.ERROR else 1
                raise error
            assert not isinstance(task, Trial)
            toolchain = (
                held.enter_context(plan.builder.toolchain()) if job.workload.compiler else None
            )
            slot = held.enter_context(runner.gate.trial(0, task.gpus, alone=False))
        argv = job.argv if request.flags.run is not None else ["bash", "--norc"]
        raise typer.Exit(runner.bench.shell(task, cell, slot.gpus, toolchain, argv))
