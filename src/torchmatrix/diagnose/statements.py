"""Turn the lines of a log into what each process stated, less quoted source and warnings."""

import re
from dataclasses import dataclass

from torchmatrix.util.text import printable

_KEPT_AT_EACH_END = 1000
_MOST_SPEAKERS = 4096
_CLOCK = r"\d\d:\d\d:\d\d[.,\d]*"
_LEVEL = r"(?:DEBUG|INFO|WARN(?:ING)?|ERROR|CRITICAL)"
_PREFIX = re.compile(
    "(?:"
    r">(?: |$)"  # a Markdown quote
    r"|\[(?!Errno|WinError|enforce)[^\]]{0,160}\](?:<std\w+>)?:? ?"  # torchrun, mpirun, loggers
    r"|\([^()]{0,80}pid=\d+[^()]{0,80}\) ?"  # Ray, vLLM
    r"| {0,4}\d{1,4}: "  # srun --label
    r"|#\d+ \d+\.\d+ "  # docker build
    r"|[\w.-]{1,60} {1,20}\| "  # compose
    r"|[a-z][a-z.-]{0,30}\d[\w.-]{0,30}(?<!\.so)(?<!\.py): (?!error|undefined|command)"  # pdsh
    rf"|[IWEF]\d{{4}} {_CLOCK} [^\]]{{0,160}}\] ?"  # glog
    rf"|(?:{_LEVEL} )?(?:\d{{2,4}}[-/])?\d\d[-/]\d{{2,4}}[T ]{_CLOCK}"
    r"(?:Z|[+-]\d\d:?\d\d)?(?: std\w+ F)?:? ?"
    rf"|(?:[-|] (?:[\w.]+ [-|] )?)?{_LEVEL} +[-|] "
    ")+"
)
_RANK = re.compile(
    r"\[(?:rank ?|default|\d+,)(\d+)\]|\brank[= ](\d+)\b|^ {0,4}(\d{1,4}): |^\[(\d{1,4})\]",
    re.IGNORECASE,
)
_WARNING_LEVEL = re.compile(r"\bWARN(ING)?\b|(^|\[)W(\d{3,4}| )")
_WARNING = re.compile(
    r"\b\w*Warning\b(: |$)|^\s*(?i:warning|warn|hint|note|tip)\b"
    r"|is not compatible with the current PyTorch"
    r"|^W(\d{4})? |NCCL INFO|\bwarning( #[\w-]+)?: "
)
_SOURCE = re.compile(
    r"""\s*(?:-+> )?(?:\d+ +)?(?:(?:raise|except|elif|def|return|import) |if .*:$"""
    r"""|print\(|# |f?["']"""
    r"|assert |with .*:$|\w+(?:\.\w+)+\(|[\w.]+ = |\+ |\$ )|[│❱]"
)
_NAMED = re.compile(r"(?:\w+\.)*[A-Z]\w*(?:: |$)")
_OPENS = ("Traceback (most recent call last)", 'File "')
_DUMPED_FRAME = re.compile(r' *File ".*", line \d+ in ')


@dataclass(frozen=True, slots=True)
class Statement:
    """A statement is one line that a process wrote, without the prefix of a launcher or logger.

    `rank` is the rank of that process, where the line names it.
    """

    text: str
    rank: int | None
    ends_traceback: bool


@dataclass(slots=True)
class _Speaker:
    in_traceback: bool = False
    ignored: bool = False
    quoting: bool = False


def is_warning(line: str) -> bool:
    """Return whether a line's own words mark it as a warning."""
    return bool(_WARNING.search(line))


class Statements:
    """This reads a log line by line, following each rank apart since tracebacks interleave."""

    def __init__(self) -> None:
        self._speakers: dict[int | None, _Speaker] = {}
        self._mid_traceback: set[int | None] = set()

    @property
    def idle(self) -> bool:
        """Return whether no rank is in the middle of a traceback."""
        return not self._mid_traceback

    def read(self, raw: str) -> Statement | None:
        """Return the statement in a line, if it has one.

        Quoted source, a warning, and an exception that Python itself ignored all give None.
        """
        if len(raw) > 2 * _KEPT_AT_EACH_END:
            raw = f"{raw[:_KEPT_AT_EACH_END]} ... {raw[-_KEPT_AT_EACH_END:]}"
        if not raw.isprintable():
            raw = printable(raw)
        prefix = found[0] if (found := _PREFIX.match(raw)) else ""
        line = raw[len(prefix) :].rstrip()
        if not line:
            return None
        ranked = _RANK.search(prefix)
        rank = int(ranked[ranked.lastindex or 0]) if ranked else None
        speaker = self._speakers.pop(rank, None) or _Speaker()
        statement = self._follow(speaker, prefix, line, rank)
        if speaker.in_traceback or speaker.ignored or speaker.quoting:
            if len(self._speakers) >= _MOST_SPEAKERS:
                self._speakers.clear()
                self._mid_traceback.clear()
            self._speakers[rank] = speaker
        if speaker.in_traceback or speaker.ignored:
            self._mid_traceback.add(rank)
        else:
            self._mid_traceback.discard(rank)
        return statement

    @staticmethod
    def _follow(speaker: _Speaker, prefix: str, line: str, rank: int | None) -> Statement | None:
        text = line.lstrip()
        if _DUMPED_FRAME.match(line):
            return Statement(text, rank, False)
        if speaker.quoting and text != line and not text.startswith("what():"):
            return None
        speaker.quoting = False
        if text.startswith(("Exception ignored", "--- Logging error")):
            speaker.ignored = True
        elif text.startswith(_OPENS) or text.endswith(_OPENS[0] + ":"):
            speaker.in_traceback = True
            speaker.quoting = line.startswith(("Traceback", '  File "'))
        elif (_WARNING.search(line) or _WARNING_LEVEL.search(prefix)) and not (
            speaker.in_traceback and _NAMED.match(line)
        ):
            speaker.quoting = True
        elif not _SOURCE.match(line):
            closing, ignored = speaker.in_traceback, speaker.ignored
            speaker.in_traceback = speaker.ignored = False
            return None if ignored else Statement(text, rank, closing)
        return None
