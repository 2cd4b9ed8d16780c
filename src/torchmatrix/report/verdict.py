"""A whole run in a few words, for a badge, a title or a list."""

from collections import Counter
from dataclasses import dataclass
from typing import Literal

from torchmatrix.report import bisect
from torchmatrix.results import Run, Status

# "partly" is good with a reservation, such as that it ran on the CPU; "open" is no answer.
Tone = Literal["good", "partly", "bad", "open"]


@dataclass(frozen=True)
class Verdict:
    """`clean` says that the command which made the run exited with 0."""

    words: str
    tone: Tone
    clean: bool


def verdict(run: Run) -> Verdict:
    """Good only if it is whole, nothing failed, and every pass was on a GPU."""
    if found := run.bisect:
        words = "; ".join(map(bisect.finding, found["culprits"])) or found["verdict"]
        return Verdict(words, "bad" if found["culprits"] else "open", found["verdict"] == "found")
    if found := run.upgrade:
        safe = found["verdict"] == "safe" and not found["incomplete"]
        if safe and found["cpu_only"]:
            return Verdict("upgrade safe on the CPU", "partly", clean=True)
        if found["verdict"] == "regressed":
            return Verdict("upgrade regressed", "bad", clean=False)
        return Verdict(
            f"upgrade {'safe' if safe else 'incomplete'}", "good" if safe else "open", safe
        )
    return _of_matrix(run)


def _of_matrix(run: Run) -> Verdict:
    tally: Counter[str] = Counter()
    for result in run.results:
        if result.status is Status.PASS:
            tally[f"pass on {result.device.upper()}"] += 1
        elif result.status is not Status.INCOMPATIBLE:
            tally["known to fail" if result.expected else result.status] += 1
    tally["missing"] = run.planned - len(run.results)
    order = ("fail", "flaky", "error", "pass on GPU", "pass on CPU", "known to fail", "skipped")
    words = ", ".join(f"{tally[name]} {name}" for name in (*order, "missing") if tally[name] > 0)
    clean = not run.exit_code and tally["missing"] <= 0
    if tally["fail"] or tally["flaky"]:
        return Verdict(words, "bad", clean)
    if not clean or not (tally["pass on GPU"] or tally["pass on CPU"]):
        return Verdict(words or "nothing ran", "open", clean)
    partly = tally["pass on CPU"] or tally["skipped"] or tally["known to fail"]
    return Verdict(words, "partly" if partly else "good", clean)
