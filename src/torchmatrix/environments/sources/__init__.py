"""This package finds what exists: releases on indexes, Pythons, glibcs and git commits.

Pythons come from conda-forge, and glibcs from conda-forge, Debian and Ubuntu.
"""

from dataclasses import dataclass

from torchmatrix.environments.settings import Settings
from torchmatrix.environments.sources.conda import Conda
from torchmatrix.environments.sources.debian import Debian, Ubuntu
from torchmatrix.environments.sources.git import Git
from torchmatrix.environments.sources.glibc import Glibcs
from torchmatrix.environments.sources.index import Index
from torchmatrix.environments.sources.metadata import Metadata
from torchmatrix.environments.sources.torch_index import TorchIndex
from torchmatrix.environments.sources.wheel_files import WheelFiles


@dataclass(frozen=True)
class Sources:
    """This class holds every source, and they all share one metadata cache."""

    settings: Settings
    metadata: Metadata
    index: Index
    conda: Conda
    debian: Debian
    glibcs: Glibcs
    torch_index: TorchIndex
    wheel_files: WheelFiles
    git: Git
    ubuntu: Ubuntu

    @classmethod
    def open(cls, settings: Settings) -> "Sources":
        """Create the sources. None of them uses the network until it is asked for something."""
        metadata = Metadata(settings.cache / "metadata", settings.refresh, settings.offline)
        conda = Conda(settings, metadata)
        debian, ubuntu = Debian(settings, metadata), Ubuntu(settings, metadata)
        index = Index.of(settings, metadata)
        return cls(
            settings,
            metadata,
            index,
            conda,
            debian,
            Glibcs(conda, debian, ubuntu),
            TorchIndex(settings, metadata),
            WheelFiles(settings, metadata),
            Git(settings, metadata),
            ubuntu,
        )

    def index_of(self, origin: str) -> Index:
        """Return the folder `origin` of PyTorch's index, or with no origin the package index."""
        return self.torch_index.at(origin) if origin else self.index
