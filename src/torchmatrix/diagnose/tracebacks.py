"""Summarise the frames of a traceback, as Python, IPython, rich and pytest print them."""

import re
from dataclasses import dataclass, replace

from torchmatrix.diagnose.rules import phrases

_FRAME = re.compile(
    r'File "(?P<python>[^"]+)", line \d+(?:, in (?P<function>\S*))?'
    r"|^(?:File \[?|│ ?|\[)?(?P<other>(?:[A-Z]:)?[\w~./\\+@-]+\.py)"
    r"(?::\d+[,:]?|(?::\d+)?\]\(\S+\),?)? in \S"
)
_LIBRARY = re.compile(r"(?:site|dist)-packages[/\\]+(?:[\w.+-]+\.egg[/\\]+)?([A-Za-z_]\w*)")
_NOT_OWN = re.compile(r"[/\\](?:python[23]\.\d+|[Ll]ib|bin|Scripts|ipykernel_\d+)[/\\]|^<")
# The outermost function of a process. A traceback that starts lower down was caught there.
_ENTRIES = ("<module>", "_run_module_as_main", "_bootstrap", "_wrap", "")
# These only pass a call on, so the arguments that they are refused are not theirs.
_RELAYS = re.compile(r"torch[/\\]|decorator|wrapper|operations\.py|hooks\.py|_instantiate")
_MOST_LIBRARIES, _MOST_FRAMES = 8, 12


@dataclass(frozen=True, slots=True)
class Traceback:
    """What the frames above an exception say of it.

    `script` is the user's outermost file, if the process started there. `libraries` are the
    top-level modules of installed packages that the frames are in, innermost first, and
    `raised_in_library` says that the innermost frame is a library's own work. `uncaught` means that
    the frames reach up to the start of the process, which the exception therefore ended. `chained`
    means that it was raised while the exception before it was being handled. `frames` are the
    innermost few frames as they were printed, innermost first. `handled` means that the outermost
    frame is in a module which is known to print its exception and carry on.
    """

    script: str | None = None
    libraries: tuple[str, ...] = ()
    raised_in_library: bool = False
    uncaught: bool = False
    chained: bool = False
    in_side_thread: bool = False
    has_frames: bool = False
    frames: tuple[str, ...] = ()
    handled: bool = False

    @property
    def last_frame(self) -> str:
        """Return the innermost frame as it was printed, or nothing if there is none."""
        return self.frames[0] if self.frames else ""

    def with_frame(self, frame: re.Match[str]) -> "Traceback":
        """Return the summary with one more frame, as `find_frame` gave it."""
        file = frame["python"] or frame["other"]
        library = _LIBRARY.search(file)
        is_entry = frame["python"] is not None and frame["function"] in _ENTRIES
        handled = self.handled if self.has_frames else bool(phrases("carries_on").search(file))
        uncaught = self.uncaught if self.has_frames else is_entry and not handled
        is_script = uncaught and not self.has_frames and frame["function"] == "<module>"
        is_own = not library and file.endswith(".py") and not _NOT_OWN.search(file)
        inner = (library[1],) if library else ()
        return replace(
            self,
            script=file if is_script and is_own else self.script,
            libraries=tuple(dict.fromkeys((*inner, *self.libraries)))[:_MOST_LIBRARIES],
            raised_in_library=bool(library and not _RELAYS.search(file, library.start())),
            uncaught=uncaught,
            has_frames=True,
            handled=handled,
            frames=(frame[0], *self.frames)[:_MOST_FRAMES],
        )


def find_frame(text: str) -> re.Match[str] | None:
    """Return the frame that a line of a traceback names, if it names one."""
    return _FRAME.search(text) if 'File "' in text or ".py" in text else None


def find_frames(text: str) -> list[re.Match[str]]:
    """Return every frame of a traceback that lost its line breaks."""
    return list(_FRAME.finditer(text))


def libraries_named(text: str) -> list[str]:
    """Return the top-level modules of the installed files whose paths are in some text."""
    return _LIBRARY.findall(text)
