"""What torchmatrix adds to a trial, and how long it takes to answer with no trial at all."""

import json
import statistics
from collections.abc import Callable, Iterator

from measuring import Figure, Scratch, Timed, scratch, timed

MORE_TRIALS = 30
ALLOWED = {"docker": 0.5, "process": 0.15}
THOUSAND_CELLS = (
    "-atorch=>=1.6,<2.17",
    "-aglibc=2.17,2.28,2.31,2.34,2.36,2.39,2.41,2.43",
    "-apython=3.8,3.9,3.10,3.11,3.12",
)


def median(times: int, command: Callable[[], Timed]) -> float:
    """After one run that fills the caches."""
    command()
    return statistics.median(command().seconds for _ in range(times))


def figures() -> Iterator[Figure]:
    with scratch() as place:
        yield from one_more_trial(place)
        seconds = median(9, lambda: place.torchmatrix("--help"))
        yield Figure("`--help`", f"{seconds:.2f} s", "", "0.3 s", seconds <= 0.3)
        cells = len(place.cells("-wsmoke", "--only", *THOUSAND_CELLS))
        seconds = median(3, lambda: place.torchmatrix("plan", "-wsmoke", "--only", *THOUSAND_CELLS))
        work = f"`plan` of {cells:,} cells, metadata cached"
        yield Figure(work, f"{seconds:.1f} s", "", "5 s", seconds <= 5 and cells >= 1000)


def one_more_trial(place: Scratch) -> Iterator[Figure]:
    """On a real torch's layers. The script is empty, so that its own noise hides nothing."""
    (place.work / "empty.py").touch()
    arguments = ("run", "empty.py", "-atorch=2.6.0", "--fresh", "--jobs=1", "--json")
    (result,) = json.loads(place.torchmatrix(*arguments).out)["results"]
    python = place.python(result["stack"]["python"])
    bare = median(MORE_TRIALS, lambda: timed(python, "-B", "empty.py", cwd=place.work))

    def trials(runtime: str, number: int) -> float:
        flags = (f"--runtime={runtime}", f"--repeat={number}")
        return median(3, lambda: place.torchmatrix(*arguments, *flags))

    for runtime, allowed in ALLOWED.items():
        each = (trials(runtime, 1 + MORE_TRIALS) - trials(runtime, 1)) / MORE_TRIALS
        yield Figure(
            f"One more trial, `{runtime}`",
            f"{each:.3f} s",
            f"{bare:.3f} s",
            f"{allowed} s more: {each - bare:.2f}",
            each - bare <= allowed,
        )
