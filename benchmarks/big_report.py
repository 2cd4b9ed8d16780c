"""The time and memory of `report`, in every format, for 10,000 results and ten times as many."""

import contextlib
import itertools
import multiprocessing
from collections.abc import Iterator
from pathlib import Path

from measuring import Figure, scratch

from torchmatrix.model.lock import Lock, Locked
from torchmatrix.model.results import LOADED, Result, Run, Status
from torchmatrix.report.names import Format
from torchmatrix.store import Store
from torchmatrix.util.digest import digest

RESULTS, MOST_SECONDS, MOST_BYTES = 10_000, 3.0, 300e6
HOST = {"name": "h", "cpu": "cpu", "cores": 2, "kernel": "6", "gpus": [], "driver": None}
GLIBCS = ("2.17", "2.28", "2.31", "2.34", "2.36", "2.39", "2.41", "2.43")
WORKLOADS = ("smoke", "fp16-gather", "amp-ddp", "rnn-memory", "uneven-batch")
# Noise and the processor's caches make ten times the work cost a little more than ten times.
LINEAR = 12


def figures() -> Iterator[Figure]:
    small, large = measured(RESULTS), measured(10 * RESULTS)
    for style, (seconds, peak) in small.items():
        more_seconds, more_peak = large[style]
        linear = more_seconds <= LINEAR * seconds and more_peak <= LINEAR * peak
        yield Figure(
            f"`report` of 10,000 and 100,000 results, {style}",
            f"{seconds:.1f} s, {peak / 1e6:.0f} MB; {more_seconds:.0f} s, {more_peak / 1e6:.0f} MB",
            target="3 s, 300 MB; linear",
            met=seconds <= MOST_SECONDS and peak <= MOST_BYTES and linear,
        )


def measured(number: int) -> dict[str, tuple[float, int]]:
    with scratch() as place:
        # Apart, since a child's peak memory starts from its parent's.
        filler = multiprocessing.Process(target=fill, args=(place.work / "results", number))
        filler.start()
        filler.join()
        runs = {str(f): place.torchmatrix("report", f"--format={f}", "-o", "out") for f in Format}
    return {style: (run.seconds, run.peak_bytes) for style, run in runs.items()}


def fill(folder: Path, number: int) -> None:
    """One run of made-up results: each has a log, one in ten fails, and locks have 30 packages."""
    with contextlib.closing(Store(folder)) as store:
        store.add_run(Run("0000000a", "2026-01-01T00:00", HOST, "docker", "auto", number))
        results = itertools.islice(made_up(store), number)
        store.add_results("0000000a", dict(enumerate(results)))


def made_up(store: Store) -> Iterator[Result]:
    numbers = itertools.count(1)
    for numpy, minor in ((numpy, minor) for numpy in itertools.count() for minor in range(25)):
        versions = {"torch": f"2.{minor}.0", "pkg.numpy": f"1.{numpy}.0"}
        names = (f"package_{n}" for n in range(30))
        packages = (
            Locked(name, "1.0", f"{name}-1.0-py3-none-any.whl", digest(name, versions) * 3, 1000)
            for name in names
        )
        lock = Lock("3.11.9", 17, tuple(packages), "2026-01-01", "torch's release plus 7 days")
        for glibc, workload in itertools.product(GLIBCS, WORKLOADS):
            number, asked = next(numbers), versions | {"glibc": glibc}
            stack = asked | {"cuda": "12.4", "cudnn": "9.1.0", "nccl": "2.21.5", "python": "3.11.9"}
            root = None if number % 10 else f"RuntimeError: wrong on torch 2.{minor}"
            yield Result(
                Status.FAIL if root else Status.PASS,
                kind=root and "exception",
                root=root,
                loaded={name: stack[name] for name in LOADED},
                metrics={"error": 1 / number},
                seconds=2.5,
                log=store.keep_log(f"METRIC error={1 / number}\n{root or 'fine'}\n"),
                id=f"0000000a.{number}",
                asked=asked,
                stack=stack,
                workload=workload,
                runs=1,
                failures=int(bool(root)),
                lock=lock,
                command=f"cd ~ && torchmatrix run -w {workload} -a glibc={glibc} --lock {lock.id}",
            )
