"""Write a log that keeps both ends of a flood of output, and the errors in between."""

import re
from typing import BinaryIO, Dict, Set

KEPT_AT_EACH_END = 8 << 20
WORDS = (
    *(b"Error", b"error", b"Exception", b"Traceback", b"Fatal", b"fault", b"corrupt", b"(): "),
    *(b"Assert", b"annot ", b"not load", b"of memory", b"NCCL WARN", b"Killed", b"timeout"),
)
# For each word, so that a flood of one kind leaves room for the others.
KEPT_FOR_A_WORD = 48 << 10
LONGEST_LINE = 2000
REPORTED = re.compile(rb"METRIC +[\w./:-]+|TIER \w+")
MOST_REPORTED = 2000


class Log:
    def __init__(self, stream: BinaryIO) -> None:
        self.stream = stream
        self.room = KEPT_AT_EACH_END
        self.tail = bytearray()
        self.dropped = 0
        self.errors = bytearray()
        self.shapes: Set[bytes] = set()
        self.reported: Dict[bytes, bytes] = {}
        self.room_for: Dict[bytes, int] = dict.fromkeys(WORDS, KEPT_FOR_A_WORD)

    def write(self, data: bytes) -> None:
        self.stream.write(data[: self.room])
        # The host reads a build's log while it grows, to show its progress.
        self.stream.flush()
        self.tail += data[self.room :]
        self.room = max(0, self.room - len(data))
        excess = len(self.tail) - KEPT_AT_EACH_END
        if excess > 0:
            excess = self.tail.find(b"\n", excess, excess + LONGEST_LINE) + 1 or excess
            self.sift(bytes(self.tail[:excess]))
            del self.tail[:excess]
            self.dropped += excess

    def sift(self, data: bytes) -> None:
        """Keep each error once, however its numbers vary, and the last line of each metric."""
        for line in data.splitlines() if b"METRIC " in data or b"TIER " in data else ():
            found = REPORTED.search(line[:LONGEST_LINE])
            if found and len(self.reported) < MOST_REPORTED:
                key = line.partition(b":")[0][:16] * line.startswith(b"[rank") + found.group()
                self.reported.pop(key, None)
                self.reported[key] = line[:LONGEST_LINE] + b"\n"
        words = [word for word, room in self.room_for.items() if room > 0 and word in data]
        for line in data.splitlines() if words else ():
            word = next((word for word in words if word in line and self.room_for[word] > 0), None)
            if word:
                start = max(0, line.find(word) - LONGEST_LINE // 2)
                line = line[start : start + LONGEST_LINE]
                shape = re.sub(rb"(0x)?[0-9][0-9a-f.]*", b"", line)
                if shape not in self.shapes:
                    self.shapes.add(shape)
                    self.errors += line + b"\n"
                    self.room_for[word] -= len(line)

    def close(self) -> None:
        if self.dropped:
            note = b"\n[torchmatrix: %d bytes left out, but for these lines]\n" % self.dropped
            kept = self.errors + b"".join(self.reported.values())
            self.stream.write(note + kept + b"[torchmatrix: the output goes on]\n")
        self.stream.write(self.tail)
        self.stream.close()
