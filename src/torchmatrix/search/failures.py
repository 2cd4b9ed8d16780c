"""Which trials count as the failure that is being looked for."""

import collections
import re
from collections.abc import Callable, Iterable

from torchmatrix.diagnose import Diagnosis, same_failure
from torchmatrix.digest import digest
from torchmatrix.results import Status, Trial
from torchmatrix.search.lab import Lab

Test = Callable[[Trial], bool]


def is_failure(trial: Trial) -> bool:
    """Any failure at all."""
    return trial.status is Status.FAIL


def like(example: Trial, lab: Lab) -> Test:
    """The same failure as this one, or the same reason for being incompatible."""
    wanted = _diagnosis(example, lab)
    return _remembered(
        lambda trial: (
            trial.status is example.status and same_failure(wanted, _diagnosis(trial, lab))
        )
    )


def matching(pattern: re.Pattern[str], lab: Lab, status: Status = Status.FAIL) -> Test:
    """With the pattern in its root line, its reason for being incompatible, or its log."""

    def test(trial: Trial) -> bool:
        return trial.status is status and (
            bool(pattern.search(trial.root or trial.reason or ""))
            or any(map(pattern.search, lab.output(trial)))
        )

    return _remembered(test)


def commonest(trials: Iterable[Trial], lab: Lab) -> Trial | None:
    """An example of the failure that these trials show most often."""
    failures = list(filter(is_failure, trials))
    examples = {(trial.kind, trial.root): trial for trial in reversed(failures)}
    ranked = reversed(examples.values())
    return max(ranked, key=lambda e: sum(map(like(e, lab), failures)), default=None)


def _remembered(test: Test) -> Test:
    """Reading a log is slow, and a trial is asked about many times."""
    answers: dict[tuple[object, ...], bool] = {}

    def remembered(trial: Trial) -> bool:
        key = (trial.status, trial.kind, trial.root, trial.reason, trial.log)
        if key not in answers:
            answers[key] = test(trial)
        return answers[key]

    return remembered


def _diagnosis(trial: Trial, lab: Lab) -> Diagnosis:
    root = trial.root or trial.reason or ""
    if re.fullmatch(r"[\w.]+:?", root):
        # A bare AssertionError says nothing, but the line that raised it does. As a digest, that
        # line has to agree exactly: source code is not reworded.
        before: collections.deque[str] = collections.deque(maxlen=1)
        raised_by = ""
        for line in lab.output(trial):
            if line.strip().endswith(root):
                raised_by = "".join(before)
            elif line.strip(" ^~\n"):
                before.append(line.strip())
        root = f"{root}: line_{digest(raised_by)}"
    return Diagnosis(str(trial.kind), root)
