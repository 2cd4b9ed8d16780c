"""Evaluate version ranges as Poetry writes them, with carets, tildes and alternatives."""

import re

from packaging.specifiers import SpecifierSet
from packaging.version import Version


def allows(constraint: str, version: str) -> bool:
    """Return whether a constraint allows a version. One that is not understood allows any."""
    alternatives = [as_specifier(one) for one in re.split(r"\|\|?", constraint)]
    return any(SpecifierSet(one or "").contains(version, prereleases=True) for one in alternatives)


def as_specifier(constraint: str) -> str | None:
    """Return a constraint as a standard specifier, or None if no specifier limits as it does."""
    if "|" in constraint:
        return None
    try:
        clauses = re.findall(r"([<>=!~^]*)\s*(\d[^\s,]*)", constraint)
        return str(SpecifierSet(",".join(_clause(*clause) for clause in clauses))) or None
    except ValueError:
        return None


def _clause(operator: str, version: str) -> str:
    if operator not in ("^", "~"):
        return f"{operator if operator.strip('=') else '=='}{version}"
    release = Version(version).release
    first = next((at for at, number in enumerate(release) if number), len(release) - 1)
    raised = first if operator == "^" else min(1, len(release) - 1)
    upper = ".".join(map(str, (*release[:raised], release[raised] + 1)))
    return f">={version},<{upper}"
