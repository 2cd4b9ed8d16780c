"""What an axis may ask of the indexes, without importing the code that reaches them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True)
class ResolvedEnd:
    """What became of one axis at one end of a bisect.

    `spelled` is what the end asked for, `value` what its stack has, and `locked` what its lock has.
    Each is None where there is none. An end that does not install has no lock.
    """

    spelled: str | None
    value: str | None
    locked: str | None
    has_lock: bool
    is_existing: bool


class Catalog(Protocol):
    """Finds the versions that match a pattern, and raises UsageError if there are none."""

    def releases(self, package: str, pattern: str, spelled: str) -> list[str]:
        """Return the matching releases of a package on the index."""

    def nightly(self, pattern: str) -> str:
        """Return the version of the torch nightly that a pattern names."""

    def cudas(self, pattern: str) -> list[str]:
        """Return the matching CUDAs that torch was built for."""

    def library_releases(self, library: str, pattern: str) -> list[str]:
        """Return the matching releases of cuDNN or NCCL, for any CUDA."""

    def pythons(self, pattern: str) -> list[str]:
        """Return the matching Pythons that a cell can have."""

    def glibcs(self, pattern: str, spelled: str) -> list[str]:
        """Return the matching glibcs that a cell can have."""

    def conda_versions(self, package: str, pattern: str) -> list[str]:
        """Return the matching versions of a conda package."""


class SearchSpace(Protocol):
    """Lists the values that one bisect could try on one of its axes."""

    def listed(self) -> Sequence[str]:
        """Return the values that the user chose for the axis, as they were spelled."""

    def listed_values(self) -> list[str]:
        """Return the values that those stand for."""

    def releases(self, package: str) -> list[str]:
        """Return the usable releases of a package."""

    def conda_versions(self, package: str) -> list[str]:
        """Return the versions of a conda package, oldest first."""

    def nightlies(self) -> list[str]:
        """Return the nightlies of torch."""

    def cudas(self) -> list[str]:
        """Return the CUDAs that the stack's torch was built for."""

    def library_releases(self) -> list[str]:
        """Return the releases of the axis's library for the stack's CUDA."""

    def pythons(self) -> list[str]:
        """Return every Python that a cell can have."""

    def glibcs(self) -> list[str]:
        """Return every glibc that a cell can have."""

    def host_glibc(self) -> str:
        """Return the version of this machine's glibc."""

    def commits(self) -> list[str]:
        """Return the commits between the two ends, in the order of history."""

    def memory(self) -> int:
        """Return the most bytes of memory that a trial could get."""
