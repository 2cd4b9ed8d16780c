"""`torchmatrix report` prints or publishes stored runs."""

import contextlib
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

from torchmatrix.cli.common import options as o
from torchmatrix.cli.common import output
from torchmatrix.report.names import BY_SUFFIX, Format
from torchmatrix.util.errors import UsageError


def report(
    runs: Annotated[
        list[str] | None,
        Argument(metavar="[RUN]...", help="The latest unless given. Several, or all, are merged."),
    ] = None,
    style: Annotated[
        Format | None, Option("--format", "-f", help="As -o's suffix says, or else terminal.")
    ] = None,
    path: Annotated[Path | None, Option("--output", "-o", help="Write to this file.")] = None,
    update: Annotated[
        Path | None, Option(metavar="FILE", help="Put Markdown between this file's markers.")
    ] = None,
    marker: Annotated[
        str, Option(metavar="NAME", help="Which markers, if there are several.")
    ] = "",
    step_summary: Annotated[
        bool, Option("--step-summary", help="Also add it to GitHub's step summary.")
    ] = False,
    check: Annotated[
        bool, Option("--check", help="Exit with 1 unless it is whole and all as expected.")
    ] = False,
    results: o.Results = Path("results"),
    as_json: o.Json = False,
) -> None:
    """Print or publish a stored run, bisect or upgrade."""
    from torchmatrix.report import embed, verdict
    from torchmatrix.store import Store
    from torchmatrix.store.merge import chosen_run

    if update and (path or as_json or style not in (None, Format.MARKDOWN)):
        raise UsageError("--update writes Markdown into that file", "leave out -o and --format")
    if marker and not update:
        raise UsageError("--marker goes with --update")
    style = style or BY_SUFFIX.get(path.suffix.lower() if path else "", Format.TERMINAL)
    style = Format.MARKDOWN if update else Format.JSON if as_json else style
    with contextlib.closing(Store(results, create=False)) as store:
        run = chosen_run(store, runs or ())
    if step_summary and not output.add_to_step_summary(run, store.logs):
        raise UsageError("GITHUB_STEP_SUMMARY is not set", "GitHub Actions sets it for each step")
    text = output.render_run(run, store.logs, style, path is None)
    if update:
        text = embed.between_markers(update, "".join(text), marker)
    output.write(text, update or path)
    raise Exit(int(check and not verdict.verdict(run).clean))
