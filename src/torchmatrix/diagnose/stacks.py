"""Group the equal stacks of a cell's processes, and say which process waits where."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

# {"processes": [{"pid", "rank", "command"}], "source", "threads": [{"name", "frames": [text]}]},
# with the main thread first, and the innermost frame first.
Group = Mapping[str, Any]
_FRAME = re.compile(r' *File "(.*)", line (\d+|\?+) in (.*)')
_THREAD = re.compile(r"(Current thread|Thread|Stack) .*\(most recent call first\):")
_PYTHON = re.compile(r"\((.*\.py|<\w+>):\d+\)$")
_LIBRARY = re.compile(r"site-packages/|dist-packages/|lib/python\d")
_MOST_FRAMES = 60
_MOST_GROUPS_NAMED = 4


def dumped_threads(lines: Iterable[str]) -> list[dict[str, Any]]:
    """Parse a faulthandler dump into threads, moving the main thread from last to first."""
    threads: list[dict[str, Any]] = []
    for line in lines:
        if opening := _THREAD.search(line):
            threads.append({"name": opening[1].lower(), "frames": []})
        elif threads and (frame := _FRAME.match(line)):
            threads[-1]["frames"].append(f"{frame[3].strip()} ({frame[1]}:{frame[2]})")
    return threads[::-1]


def crash_stacks(log: Iterable[str]) -> list[Group]:
    """Return the Python stack of the thread that got the first fatal signal in a log."""
    lines = iter(log)
    if not any("Fatal Python error: " in line for line in lines):
        return []
    threads = dumped_threads(line for line, _ in zip(lines, range(2000), strict=False))[::-1]
    current = next((thread for thread in threads if thread["name"] != "thread"), None)
    return [{"processes": [], "source": "faulthandler", "threads": [current]}] if current else []


def grouped(processes: Iterable[Mapping[str, Any]]) -> list[Group]:
    """Group the supervisor's records of processes whose main threads are at the same place."""
    groups: dict[tuple[str, ...], dict[str, Any]] = {}
    for process in processes:
        threads = process.get("threads") or dumped_threads(process.get("dump", "").splitlines())
        source = process["source"] if threads else "kernel"
        threads = threads or [{"name": "main", "frames": [process["waits"] or "unknown"]}]
        threads = [{**thread, "frames": thread["frames"][:_MOST_FRAMES]} for thread in threads]
        key = (
            source,
            process["command"].partition(" ")[0],
            *map(_without_address, threads[0]["frames"]),
        )
        group = groups.setdefault(key, {"processes": [], "source": source, "threads": threads})
        group["processes"].append({name: process[name] for name in ("pid", "rank", "command")})
    return sorted(
        groups.values(), key=lambda g: (g["processes"][0]["rank"] is None, g["source"] == "kernel")
    )


def _without_address(frame: str) -> str:
    return re.sub(r"0x[0-9a-f]+", "", frame)


def who(group: Group) -> str:
    """Name a group's processes, by rank where they have one and otherwise by their number."""
    ranks = dict.fromkeys(p["rank"] for p in group["processes"] if p["rank"] is not None)
    number = len(group["processes"])
    if ranks:
        return ("rank " if len(ranks) == 1 else "ranks ") + ", ".join(
            sorted(ranks, key=lambda r: (len(r), r))
        )
    return "it" if not number else "1 process" if number == 1 else f"{number} processes"


def where(group: Group) -> str:
    """Name a group's innermost Python frame, and the user's own line that led there."""
    frames = group["threads"][0]["frames"]
    python = [frame for frame in frames if _PYTHON.search(frame)]
    if not python:
        program = group["processes"][0]["command"].partition(" ")[0] if group["processes"] else ""
        return " of ".join(filter(None, [*frames[:1], program.rpartition("/")[2]]))
    own = next((frame for frame in python if not _LIBRARY.search(frame)), python[0])
    places = (re.sub(r"\(.*/", "(", frame) for frame in dict.fromkeys([python[0], own]))
    return " from ".join(places)


def summary(groups: Sequence[Group]) -> str:
    """Say in one sentence where the groups wait, with nothing that differs from run to run."""
    parts = [f"{who(group)} in {where(group)}" for group in groups[:_MOST_GROUPS_NAMED]]
    more = f"; {len(groups) - len(parts)} more" if len(groups) > len(parts) else ""
    return f"At the timeout: {'; '.join(parts)}{more}."


def text(groups: Sequence[Group], every_thread: bool) -> Iterator[str]:
    """Yield the lines that show each group's stack."""
    for group in groups:
        pids = ", ".join(str(process["pid"]) for process in group["processes"])
        whose = (
            f"{who(group)} (pid {pids}: {group['processes'][0]['command']})"
            if pids
            else "the crash"
        )
        yield f"Stack of {whose}, from {group['source']}, innermost first:"
        for position, thread in enumerate(
            group["threads"] if every_thread else group["threads"][:1]
        ):
            yield from [f"  thread {thread['name']}:"] if position else []
            yield from (f"    {frame}" for frame in thread["frames"])
