"""Define every expected failure with its exit code. The command line catches them in one place."""

import contextlib
import difflib
import errno
import os
from collections.abc import Iterable, Iterator
from pathlib import Path


class TorchmatrixError(Exception):
    """A failure that is shown to the user as one message and a tip, with no traceback."""

    exit_code = 3

    def __init__(self, message: str, tip: str = "") -> None:
        super().__init__(message)
        self.message = message
        self.tip = tip

    def __str__(self) -> str:
        return f"{self.message} ({self.tip})" if self.tip else self.message


class UsageError(TorchmatrixError):
    """The flags or the definition are wrong."""

    exit_code = 2


class HarnessError(TorchmatrixError):
    """Something failed in torchmatrix or on the host, which says nothing about any stack."""

    kind = "harness"


class NetworkError(HarnessError):
    """An index or a mirror could not be reached, or did not send what was requested."""

    kind = "network"


class NoBuildTools(HarnessError):
    """The tools that a source package asks for could not be installed, or gave no usable wheel."""


class EngineError(HarnessError):
    """The container engine did not do as asked."""

    kind = "engine"


class SchedulerError(HarnessError):
    """Slurm does not run a job, or cannot be asked."""

    kind = "scheduler"


class JobRefused(SchedulerError):
    """Slurm will never run a job with these options and resources."""


class JobLost(SchedulerError):
    """A Slurm job ended without a result, and submitting it again may well give one."""


class DiskFullError(HarnessError):
    """There is no room for a layer, a trial or a result."""

    kind = "disk-full"

    def __init__(self, detail: str) -> None:
        super().__init__(
            f"the disk is full: {detail}",
            "free some space, or move the cache with TORCHMATRIX_CACHE or results with --results",
        )


class LayerDamaged(HarnessError):
    """A layer has changed since it was made, so no trial on it can be trusted."""

    kind = "layer-damaged"


class StoreError(HarnessError):
    """The result store cannot be read or written."""

    kind = "store"


class StoreDamaged(StoreError):
    """The file of the result store has been corrupted since it was written."""

    def __init__(self, path: Path, detail: str) -> None:
        super().__init__(
            f"{path} is damaged: {detail}", "`torchmatrix repair` saves all that can be read of it"
        )


class Incompatible(Exception):
    """A stack cannot be installed. This is a result for the stack, not a fault of torchmatrix."""

    def __init__(self, kind: str, reason: str) -> None:
        super().__init__(reason)
        self.kind = kind
        self.reason = reason


class GlibcTooOld(Incompatible):
    """A release has wheels only for glibc `needed` and later."""

    def __init__(self, release: str, needed: str) -> None:
        super().__init__("glibc-too-old", f"{release} needs glibc {needed}")
        self.needed = needed


class Untestable(Incompatible):
    """A stack cannot be tested here, which does not mean that anything is wrong with it."""


class BuildFailed(Exception):
    """A package's own build failed. This is a result for the stack, not a fault of torchmatrix.

    `root` states the cause where the errors in the log would not say what is wrong.
    """

    def __init__(self, package: str, log: str, root: str | None = None) -> None:
        super().__init__(f"{package} does not build")
        self.package = package
        self.log = log
        self.root = root


class Cancelled(Exception):
    """The work was stopped by a signal or by `Session.cancel`. Its finished results are kept."""


@contextlib.contextmanager
def as_torchmatrix_errors() -> Iterator[None]:
    """Turn a refusal of the operating system into an error with a message for the user."""
    try:
        yield
    except OSError as error:
        name = error.filename
        where = f"{os.fsdecode(name)}: " if isinstance(name, str | bytes) else ""
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise DiskFullError(f"{where}cannot write") from error
        raise HarnessError(f"{where}{error.strerror or error}") from error


def suggest(word: str, choices: Iterable[str]) -> str:
    """Return a tip that names the nearest valid choice, or all choices if none is near."""
    names = list(choices)
    near = difflib.get_close_matches(word.lower(), names, n=1)
    return f"did you mean {near[0]!r}?" if near else "choose from: " + ", ".join(names)
