"""Read a log, however it is encoded or compressed, as blocks of whole lines."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator

from torchmatrix.util.errors import UsageError

_BLOCK = 1 << 16


def blocks(stream: io.BufferedReader, name: str) -> Iterator[str]:
    """Yield blocks of whole lines from a log in UTF-8 or UTF-16, gzipped or not.

    Memory stays bounded even if there is no line break.
    """
    source = gzip.GzipFile(fileobj=stream) if stream.peek(2)[:2] == b"\x1f\x8b" else stream
    decoder, rest = None, ""
    while data := _read(source, name):
        decoder = decoder or codecs.getincrementaldecoder(_encoding(data, name))("replace")
        text = rest + decoder.decode(data)
        # A carriage return at the very end may be half of a line break.
        cut = text.rfind("\n") + 1 or text.rfind("\r", 0, -1) + 1
        if cut:
            yield text[:cut]
        rest = text[cut:]
        if len(rest) > 2 * _BLOCK:
            rest = rest[: _BLOCK // 2] + rest[-_BLOCK // 2 :]
    if decoder is None:
        raise UsageError(f"{name} is empty")
    yield rest


def _read(source: io.BufferedIOBase, name: str) -> bytes:
    try:
        return (
            source.read(_BLOCK) if not isinstance(source, gzip.GzipFile) else source.read1(_BLOCK)
        )
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise UsageError(
            f"{name} is a damaged gzip file", "unpack what is left with zcat"
        ) from None


def _encoding(start: bytes, name: str) -> str:
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    even, odd = (start[first:512:2].count(0) for first in (0, 1))
    if max(even, odd) > len(start[:512]) / 3 and min(even, odd) < max(even, odd) / 4:
        return "utf-16-le" if odd > even else "utf-16-be"
    controls = sum(byte < 7 or 13 < byte < 27 for byte in start[:4096].strip(b"\0") if byte)
    if controls > len(start[:4096]) / 25 or start.startswith(
        (b"\x7fELF", b"PK\x03\x04", b"\x89PNG", b"BZh9", b"\xfd7zXZ", b"(\xb5/\xfd")
    ):
        raise UsageError(f"{name} is not text", "give a plain or gzipped log")
    return "utf-8-sig"
