"""The three kinds of environment that a cell can be: built, on an image, or existing."""

import enum
from dataclasses import dataclass
from typing import ClassVar

from torchmatrix.environments.resolve.existing import ExistingPython, ExistingSystem


class Root(enum.Enum):
    """Where a cell's root file system comes from. Each runtime lists those that it cannot run."""

    BASE_LAYER = enum.auto()
    ENGINE_IMAGE = enum.auto()
    IMAGE_FILE = enum.auto()
    HOST = enum.auto()


@dataclass(frozen=True)
class Environment:
    """What a cell is made of. `system` is the image or the host that it runs on, if any."""

    system: ExistingSystem | None = None

    # Whether the packages of the lock are installed. If not, the lock only records them.
    installs: ClassVar[bool] = True
    # Whether the modules of the Python layer are compiled to bytecode when it is made.
    is_compiled: ClassVar[bool] = True
    # Whether a probe checks the cell before its first trial. If not, no trial of it is evidence.
    is_probed: ClassVar[bool] = True

    @property
    def python(self) -> ExistingPython | None:
        """Return the existing Python that is tested, or None if the cell's Python is a layer."""
        return self.system.python if self.system else None

    @property
    def root(self) -> Root:
        """Return where the root file system comes from."""
        if not self.system:
            return Root.BASE_LAYER
        if not self.system.image:
            return Root.HOST
        return Root.IMAGE_FILE if self.system.path else Root.ENGINE_IMAGE

    @property
    def can_change(self) -> bool:
        """Return whether its files can change unseen, so that no result of it may be reused."""
        return self.root is Root.HOST

    @property
    def lends_libstdcxx(self) -> bool:
        """Return whether the libstdc++ of our Python layer serves the packages too."""
        return True


@dataclass(frozen=True)
class Built(Environment):
    """An environment whose glibc, Python and packages are all our own layers."""


@dataclass(frozen=True)
class UsedOnce(Built):
    """A built environment for one trial that is only a hint, so it is not compiled or probed."""

    is_compiled = False
    is_probed = False


@dataclass(frozen=True)
class OnImage(Environment):
    """Our Python and packages, on an image that takes the place of the base layer."""

    system: ExistingSystem

    @property
    def lends_libstdcxx(self) -> bool:
        # If the image has one, that is the one to test.
        return not self.system.libstdcxx


@dataclass(frozen=True)
class Existing(Environment):
    """A Python environment in an image or on this host, which is tested as it is."""

    system: ExistingSystem
    installs = False


def environment_on(system: ExistingSystem | None) -> Environment:
    """Return the environment of a cell that runs on this system, or on none."""
    if system is None:
        return Built()
    return Existing(system) if system.python else OnImage(system)
