"""What exists: releases on the package index, and Pythons and glibcs on conda-forge and Debian."""

from dataclasses import dataclass

from torchmatrix.settings import Settings
from torchmatrix.sources.conda import Conda
from torchmatrix.sources.debian import Debian
from torchmatrix.sources.glibc import Glibcs
from torchmatrix.sources.index import Index
from torchmatrix.sources.metadata import Metadata


@dataclass(frozen=True)
class Sources:
    """All of them, sharing one metadata cache."""

    settings: Settings
    metadata: Metadata
    index: Index
    conda: Conda
    debian: Debian
    glibcs: Glibcs

    @classmethod
    def open(cls, settings: Settings) -> "Sources":
        """Touches no network until something is asked."""
        metadata = Metadata(settings.cache / "metadata", settings.refresh)
        conda = Conda(settings, metadata)
        debian = Debian(settings.debian_mirror, metadata)
        index = Index(settings.index, metadata)
        return cls(settings, metadata, index, conda, debian, Glibcs(conda, debian))
