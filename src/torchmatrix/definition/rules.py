"""Match `exclude` and `expect` entries against cells."""

from collections.abc import Mapping
from dataclasses import dataclass

from torchmatrix import axes
from torchmatrix.axes import spelling


@dataclass(frozen=True)
class Rule:
    """A rule matches a cell if each axis that the rule names has one of the listed values."""

    values: Mapping[str, tuple[str, ...]]
    workloads: tuple[str, ...] = ()
    kinds: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()

    def matches(
        self, asked: Mapping[str, str], resolved: Mapping[str, str], workload: str | None = None
    ) -> bool:
        """Return whether the rule matches a cell and a workload.

        Versions are compared as they were resolved. An axis whose value is not known does not
        match.
        """
        if self.workloads and workload not in self.workloads:
            return False
        return all(
            any(_matches(axis, pattern, asked, resolved) for pattern in patterns)
            for axis, patterns in self.values.items()
        )


def _matches(
    axis: str, pattern: str, asked: Mapping[str, str], resolved: Mapping[str, str]
) -> bool:
    pattern = spelling.normal_value(axis, pattern)
    value = spelling.normal_value(axis, asked[axis]) if axis in asked else axes.of(axis).default
    return axes.of(axis).matches(pattern, value, resolved.get(axis))
