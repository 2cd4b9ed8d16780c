"""Capturing an environment from pasted text, such as a bug report."""

import re
from collections.abc import Mapping, Sequence

from torchmatrix import axes
from torchmatrix.analysis.capture import listings, outputs, prose
from torchmatrix.analysis.capture.facts import Captured, Fact, Weight, weigh
from torchmatrix.util import resources
from torchmatrix.util.text import printable

_NVIDIA = ("cuda", "cudnn", "nccl")
_ROCM = re.compile(r"torch\S*[ =:]+\S*\+rocm|ROCM used to build PyTorch *: *\d", re.IGNORECASE)


def read(text: str, python: str | None = None) -> Captured:
    """Return the environment that the text describes, leaving out what it does not establish.

    Requirement markers are evaluated for `python`, or else for the Python that the text lists, or
    else for the preferred one.
    """
    lines = [
        re.sub(r"^(>( |$))+", "", line) for line in printable(text).replace("\xa0", " ").split("\n")
    ]
    named = (row.version for row in listings.rows(lines) if row.name == "python")
    python = python or next(named, resources.data("layers")["python"]["preferred"])
    applying = listings.applying(lines, str(python))
    notes = [f"Markers were read for Python {python} on Linux."] if applying != lines else []
    lines = applying
    rows = list(listings.rows(lines))
    listed = {int(row.source.rpartition(" ")[2]) for row in rows}
    words = ["" if number in listed else line for number, line in enumerate(lines, 1)]
    facts = [*listings.facts(rows), *prose.facts(words)]
    told = list(outputs.facts(lines, links_system=False))
    torch = weigh([*facts, *told])[0].get("torch")
    from_source = bool(torch and is_source_build(torch.value))
    facts += outputs.facts(lines, links_system=True) if from_source else told
    if any(_ROCM.search(line[:300]) for line in lines):
        facts = [fact for fact in facts if fact.component not in (*_NVIDIA, "driver")]
        notes.append("This torch is built for ROCm, a different stack: NVIDIA's parts are unused.")
    return assemble(facts, rows, outputs.gpus(lines), notes)


def assemble(
    facts: Sequence[Fact],
    rows: Sequence[listings.Row],
    gpus: Sequence[str],
    notes: Sequence[str] = (),
) -> Captured:
    """Weigh the facts of one environment, and return its description."""
    decided, contradictions = weigh(facts)
    if "cuda" in decided and decided["cuda"].value == axes.CPU:
        decided = {name: fact for name, fact in decided.items() if name not in axes.LIBRARIES}
    stack = {component: fact.value for component, fact in decided.items()}
    said = [*notes, *contradictions]
    if is_source_build(stack.get("torch", "")):
        said.append(f"torch {stack['torch']} is a source or vendor build, and not a release.")
    if stack.get("apex") == "0.1":
        said.append("Every Apex calls itself 0.1, so that names no commit.")
    sources = {component: fact.source for component, fact in decided.items()}
    return Captured(stack, sources, listings.pins(rows), _bundled(decided, rows), gpus, said)


def is_source_build(torch: str) -> bool:
    """Return whether a version of torch is that of a build from source.

    Such builds call themselves an alpha of the next release, or carry a commit.
    """
    return bool(re.search(r"\da0|\+", torch))


def _bundled(decided: Mapping[str, Fact], rows: Sequence[listings.Row]) -> list[str]:
    """Return the components that came with torch's build and cannot be chosen separately.

    A library can be chosen if it is a wheel, and CUDA can if the build is PyTorch's own.
    """
    forge = any(
        row.name == "pytorch" and re.match(r"(gpu_)?cuda\d", row.build or "") for row in rows
    )
    if forge or ("torch" in decided and is_source_build(decided["torch"].value)):
        return [name for name in _NVIDIA if name in decided]
    wheels = {fact.component for fact in listings.facts(rows) if fact.weight is Weight.LISTED}
    return [name for name in axes.LIBRARIES if name in decided and name not in wheels]
