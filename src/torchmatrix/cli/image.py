"""`torchmatrix image` bakes cells into self-contained images."""

import contextlib
import dataclasses
import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from torchmatrix.cli.common import options as o
from torchmatrix.cli.common import output
from torchmatrix.cli.common.cells import cell_label, why_not, with_default_workload
from torchmatrix.cli.common.request import takes_request
from torchmatrix.util.errors import EngineError, UsageError

if TYPE_CHECKING:
    from torchmatrix.analysis.pipeline import Request


_TAG = re.compile(
    r"[a-z\d][a-z\d._-]*(:\d+(?=/))?(/[a-z\d][a-z\d._-]*)*(:\w[\w.-]{0,127})?", re.ASCII
)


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
    from torchmatrix.analysis import pipeline
    from torchmatrix.api.session import Session
    from torchmatrix.environments.resolve.recipe import Recipe
    from torchmatrix.execution.bake import Baker, check_bakeable, split_tag
    from torchmatrix.model.reports.commands import BakedImage, ImageDocument
    from torchmatrix.model.results import Status, Trial
    from torchmatrix.report import document
    from torchmatrix.store import Store
    from torchmatrix.util.json_format import FORMAT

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
    request = with_default_workload(request)
    made: list[BakedImage] = []
    statuses = set()
    with (
        output.progress() as progress,
        Session.for_request(request, progress).opened(pipeline.Purpose.BAKE) as unresolved,
        contextlib.closing(Store(request.results)) as store,
    ):
        plan = pipeline.resolved(unresolved, progress, pipeline.Purpose.BAKE)
        jobs = {
            j.outcome.key if isinstance(j.outcome, Recipe) else cell_label(j): j for j in plan.jobs
        }
        several = len(plan.recipes) > 1
        if several and tag and split_tag(tag)[0] != tag:
            raise UsageError(
                f"{tag} can name only one of {len(plan.recipes)} cells", "leave out its tag"
            )
        for recipe in plan.recipes:
            check_bakeable(recipe.environment)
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
                    progress.note(why_not(job, cell))
                    statuses.add(cell.status)
                    continue
                assert isinstance(job.outcome, Recipe)
                baker = Baker(job, job.outcome, cell.layers, plan.builder.cache.folder)
                with progress.working(f"baking {cell_label(job)}"):
                    if context:
                        baker.write_context(where := context / baker.name if several else context)
                        made.append(BakedImage(stack=job.stack, context=str(where)))
                    else:
                        name = (
                            tag
                            if tag and not several
                            else f"{tag or 'torchmatrix-cell'}:{baker.name}"
                        )
                        baker.bake(name)
                        made.append(BakedImage(stack=job.stack, tag=name))
    lines = "".join(f"{each.get('tag') or each['context']}\n" for each in made)
    output.write(document.dump(ImageDocument(format=FORMAT, images=made)) if as_json else lines)
    raise typer.Exit(3 if Status.ERROR in statuses else int(Status.FAIL in statuses or not made))
