"""The time and memory to store and to report 2,000 tests on 50 stacks, and ten times as many."""

import contextlib
import sys
from pathlib import Path
from typing import Any

from big_report import HOST, LINEAR
from measuring import Figure, Timed, scratch, timed

from torchmatrix.model.results import Result, Run, Status, Trial
from torchmatrix.model.suites import CaseRecord, CaseStatus, SuiteRecord, suite_of
from torchmatrix.report.names import Format
from torchmatrix.store import Store

TESTS, STACKS, RUN = 2_000, 50, "0000000a"


def figures() -> list[Figure]:
    small, large = measured(TESTS), measured(10 * TESTS)
    return [figure(work, small[work], large[work]) for work in small]


def figure(work: str, small: Timed, large: Timed) -> Figure:
    return Figure(
        f"2,000 and 20,000 tests on 50 stacks, {work}",
        "; ".join(f"{t.seconds:.1f} s, {t.peak_bytes / 1e6:.0f} MB" for t in (small, large)),
        target="linear",
        met=large.seconds <= LINEAR * small.seconds
        and large.peak_bytes <= LINEAR * small.peak_bytes,
    )


def measured(tests: int) -> dict[str, Timed]:
    with scratch() as place:
        found = {"storing": timed(sys.executable, __file__, "results", tests, cwd=place.work)}
        for style in Format:
            found[f"`report`, {style}"] = place.torchmatrix("report", f"-f{style}", "-o", "out")
        return found | {"`show`": place.torchmatrix("show", STACKS)}


def fill(folder: Path, tests: int) -> None:
    """Store a trial and a result for each stack, one after another, as a run does."""
    with contextlib.closing(Store(folder)) as store:
        store.add_run(Run(RUN, "2026-01-01T00:00", HOST, "docker", "auto", STACKS))
        for number in range(STACKS):
            suite, stack = made_up(tests, number), {"torch": f"2.{number}.0", "glibc": "2.28"}
            first = next(case for case in suite["cases"] if case["root"])
            failure = (Status.FAIL, first["kind"], first["root"])
            store.add_trial(str(number), Trial(*failure, tests=suite))
            facts: dict[str, Any] = {
                "id": f"{RUN}.{number + 1}",
                "asked": stack,
                "stack": stack,
                "runs": 1,
            }
            result = Result(*failure, **facts, workload="tests", failures=1, tests=suite)
            store.add_results(RUN, {number: result})


def made_up(tests: int, stack: int) -> SuiteRecord:
    """Return a suite of which one test in 20 is skipped, and one in 50 fails from some stack on."""

    def case(number: int) -> CaseRecord:
        test = f"tests/test_part_{number // 200}.py::TestLayer::test_forward[float32-{number}]"
        if number % 50 == 0 and number // 50 % STACKS <= stack:
            root = f"AssertionError: element {number} is off by 0.{stack}"
            return CaseRecord(id=test, status="fail", kind="assertion", root=root)
        status: CaseStatus = "skipped" if number % 20 == 1 else "pass"
        return CaseRecord(id=test, status=status, kind=None, root=None)

    return suite_of(map(case, range(tests)))


if __name__ == "__main__":
    fill(Path(sys.argv[1]), int(sys.argv[2]))
