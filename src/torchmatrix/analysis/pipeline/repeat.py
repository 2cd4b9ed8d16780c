"""Writing the command that runs one job again."""

import dataclasses
import shlex

from torchmatrix import axes
from torchmatrix.analysis.pipeline.plan import Plan
from torchmatrix.axes import spelling
from torchmatrix.environments.resolve.recipe import Job, Recipe
from torchmatrix.store import DEFAULT_RESULTS
from torchmatrix.util import resources
from torchmatrix.util.text import without_credentials


def repeating(plan: Plan, job: Job, runtime: str, *, locked: bool = True) -> str:
    """Return the shell command that runs this one job again.

    With `locked` false it names no stored lock, and so works on any machine.
    """
    request, source = plan.request, plan.matrix.source
    if source and source.is_relative_to(resources.PACKAGE):
        source = None
    flags = dataclasses.replace(request.flags, tests=job.workload.tests)
    words, last = flags.for_workload(job.workload.name, source)
    if plan.matrix.source and not source:
        words.append("--only")
    recipe = job.outcome if isinstance(job.outcome, Recipe) else None
    for axis, value in exact_values(job, recipe).items():
        if (
            job.asked.get(axis, "").strip().startswith("==")
            and axes.is_release_axis(axis)
            and not locked
        ):
            value = f"=={value}"
        words += ["-a", spelling.assignment(axis, value)]
    if recipe and recipe.environment.installs and locked:
        words += ["--lock", recipe.lock.id]
    elif recipe and recipe.environment.installs and "python" not in job.asked:
        words += ["-a", f"python={recipe.lock.python_minor}"]
    words += ["--runtime", runtime, "--fresh"]
    if plan.cluster:
        words += ["--executor", request.executor]
    if request.options.device != plan.matrix.device or request.options.device != "auto":
        words += ["--device", request.options.device]
    if request.offline:
        words.append("--offline")
    if request.index:
        words += ["--index", without_credentials(request.index)]
    if request.torch_index:
        words += ["--torch-index", without_credentials(request.torch_index)]
    if request.results != DEFAULT_RESULTS:
        words += ["--results", str(request.results)]
    return f"torchmatrix run {shlex.join([*words, *last])}"


def exact_values(job: Job, recipe: Recipe | None) -> dict[str, str]:
    """Return the axis values that name a job's stack, as resolved.

    Values that refer to something that exists already, such as the host's glibc or an environment's
    path, stay as they were spelled.
    """
    named = {"torch", *job.asked, *(["cuda"] if "cuda" in job.wanted.values else [])}
    named |= (
        {"glibc"} if "glibc" in job.stack and not (recipe and recipe.environment.system) else set()
    )
    values = {axis: job.stack.get(axis) or job.asked[axis] for axis in axes.ordered(named)}
    for axis, spelled in job.asked.items():
        value = spelling.normal_value(axis, spelled)
        if axes.is_version_axis(axis) and (
            value in (axes.HOST, axes.BUNDLED, axes.DEFAULT) or axes.is_path(value)
        ):
            values[axis] = value
    if job.wanted.values["torch"] == axes.AUTO:
        del values["torch"]
    elif (recipe and not recipe.environment.installs) or values["torch"] == axes.OWN:
        del values["torch"]
        values |= {"torch": axes.OWN} if job.asked.get("torch") == axes.OWN else {}
    return values
