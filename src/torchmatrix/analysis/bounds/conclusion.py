"""Drawing a dependency's bounds, and its line for pyproject.toml, from its samples."""

import itertools
from collections.abc import Mapping, Sequence

from packaging.version import Version

from torchmatrix.analysis.bounds.dependency import Dependency
from torchmatrix.model.reports.bounds import Bound, Sample


def bound_of(
    dependency: Dependency,
    samples: Mapping[Version, Sample],
    start: Version | None,
    is_complete: bool = True,
) -> Bound:
    """Return the bounds around `start`, the release that the anchor has."""
    order = sorted(samples)
    lowest = highest = line = None
    if start is not None:
        lowest = _farthest([v for v in reversed(order) if v <= start], samples)
        highest = _farthest([v for v in order if v >= start], samples)
        line = _line(dependency, lowest, highest, samples)
    return Bound(
        axis=dependency.axis,
        declared=_in_order(dependency) if dependency.lines else None,
        lowest=None if lowest is None else str(lowest),
        highest=None if highest is None else str(highest),
        holds=_holds(list(samples.values()), is_complete) if dependency.lines else None,
        line=line,
        sampled=[samples[version] for version in order],
        not_tried=[str(version) for version in dependency.releases if version not in samples],
    )


def _farthest(outward: Sequence[Version], samples: Mapping[Version, Sample]) -> Version:
    reach = itertools.takewhile(lambda version: samples[version].outcome != "fail", outward)
    return [version for version in reach if samples[version].outcome == "pass"][-1]


def _holds(samples: Sequence[Sample], is_complete: bool) -> bool | None:
    outcomes = {sample.outcome for sample in samples if sample.is_declared}
    if "fail" in outcomes:
        return False
    return True if is_complete and "pass" in outcomes and "flaky" not in outcomes else None


def _in_order(dependency: Dependency) -> str:
    """Spell the declared range as people do, with its lower bound first."""
    return ",".join(sorted(map(str, dependency.declared), key=lambda text: (text[0] != ">", text)))


def _line(
    dependency: Dependency, lowest: Version, highest: Version, samples: Mapping[Version, Sample]
) -> str:
    """Return the requirement. It has a cap only after a failure, or where the project had one."""
    clauses = [f">={lowest}"]
    above = sorted(version for version in {*samples, *dependency.releases} if version > highest)
    failed = [v for v in above if v in samples and samples[v].outcome == "fail"]
    if failed or (highest < dependency.newest and not dependency.allows(dependency.newest)):
        clauses.append(f"<={highest}")
    clauses += sorted(str(clause) for clause in dependency.declared if clause.operator == "!=")
    first = dependency.lines[0] if dependency.lines else None
    wanted = sorted({extra for line in dependency.lines for extra in line.extras})
    extras = f"[{','.join(wanted)}]" if wanted else ""
    is_conditional = first and all(line.marker for line in dependency.lines)
    marker = f"; {first.marker}" if first and is_conditional else ""
    return f"{first.name if first else dependency.name}{extras}{','.join(clauses)}{marker}"
