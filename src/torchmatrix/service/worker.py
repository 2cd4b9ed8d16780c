"""The process that runs one job. A job resumes by running again, as the store has its trials."""

import contextlib
import functools
import os
import pickle
import signal
import sys
import threading
from collections.abc import Callable, Iterator, Mapping

from torchmatrix import axes
from torchmatrix.analysis import pipeline
from torchmatrix.api.session import Session
from torchmatrix.environments.resolve import catalog
from torchmatrix.model.results import Run, now
from torchmatrix.report.verdict import Verdict, verdict
from torchmatrix.service.config import Config
from torchmatrix.service.orders import AllowedChoices, Order
from torchmatrix.service.queue import ACTIVE, WATCH, Job, Queue, State
from torchmatrix.service.watch import watch
from torchmatrix.store import Store
from torchmatrix.util import interrupts
from torchmatrix.util.errors import Cancelled, TorchmatrixError
from torchmatrix.util.progress import Progress
from torchmatrix.util.text import one_line
from torchmatrix.util.workspace import locked

WORKER_LOCK = "worker.lock"


class _JobStore(Store):
    """A store that records each new run in its job, so that the run's page can be followed."""

    def __init__(self, config: Config, job_id: str) -> None:
        super().__init__(config.request.results)
        self.queue = Queue(self.db)
        self._job_id = job_id
        self._runs: list[str] = []

    def add_run(self, run: Run) -> None:
        super().add_run(run)
        if run.id not in self._runs:
            self._runs.append(run.id)
            main = run.id if run.upgrade else self._runs[0]
            self.queue.update(self._job_id, run=main, runs=self._runs)


class _JobProgress(Progress):
    def __init__(self, queue: Queue, job_id: str) -> None:
        self._queue = queue
        self._job_id = job_id
        self._mutex = threading.Lock()
        self._done = self._total = 0

    def note(self, text: str) -> None:
        self._queue.tell(self._job_id, text)

    def status(self, text: str) -> None:
        self.note(text)
        self._queue.update(self._job_id, step=one_line(text))

    def expect(self, results: int) -> None:
        with self._mutex:
            self._total += results
            self._queue.update(self._job_id, total=self._total)

    def finished(self, line: str) -> None:
        with self._mutex:
            self._done += 1
            self._queue.update(self._job_id, done=self._done)
        if line:
            self.status(line)

    @contextlib.contextmanager
    def working(self, label: str, total: int = 0) -> Iterator[Callable[[int], None]]:
        self.status(label)
        yield lambda _: None


def main() -> None:
    """Run one job as a worker process.

    The server writes its config and the job's id to standard input, and keeps that open.
    """
    interrupts.install()
    try:
        config, job_id = pickle.load(sys.stdin.buffer)
        threading.Thread(target=_stop_with_server, daemon=True).start()
        store = _JobStore(config, job_id)
        with contextlib.closing(store), locked(store.folder / WORKER_LOCK):
            if (job := store.queue.get(job_id)) and job.state is State.RUNNING:
                _finish(config, job, store)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    except (interrupts.Interrupted, Cancelled, EOFError):
        sys.exit(interrupts.EXIT_CODE)


def _stop_with_server() -> None:
    os.read(0, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


def _finish(config: Config, job: Job, store: _JobStore) -> None:
    queue, progress = store.queue, _JobProgress(store.queue, job.id)
    queue.update(job.id, started=job.started or now(), done=0, total=0)
    try:
        if job.kind == WATCH:
            said = watch(config.request, store, progress)
        else:
            said = _answer(config, Order.model_validate(job.request), store, progress)
    except (TorchmatrixError, OSError) as error:
        queue.move(job.id, ACTIVE, State.FAILED, summary=one_line(str(error), 1000))
    else:
        queue.move(job.id, ACTIVE, State.DONE, summary=one_line(said.words, 1000), tone=said.tone)


def _answer(config: Config, order: Order, store: Store, progress: Progress) -> Verdict:
    # Checked again, since the definition may have changed while the job waited.
    choices = AllowedChoices(config)
    admit = functools.partial(_check_ranges, choices)
    session = Session.for_request(choices.request(order), progress, store, admit)
    if order.kind == "bisect":
        good, bad = choices.flags(order.good), choices.flags(order.bad)
        return verdict(session.bisect(good=good, bad=bad, metric=order.metric).run)
    if order.kind == "upgrade":
        before, after = choices.flags(order.before), choices.flags(order.after)
        return verdict(session.upgrade(before=before, after=after, bisect=order.bisect).run)
    return verdict(session.run().run)


def _check_ranges(choices: AllowedChoices, plan: pipeline.Plan, held: Mapping[str, str]) -> None:
    """Refuse a job that has too many cells once its ranges are expanded.

    Only the index knows how many values a range stands for.
    """

    def size(axis: str, value: str) -> int:
        is_range = axes.is_version_axis(axis) and axes.is_specifier(value)
        return len(catalog.expand(plan.sources, axis, value)) if is_range else 1

    spelled = {**plan.matrix.axes, **{axis: (value,) for axis, value in held.items()}}
    sizes = {axis: sum(size(axis, value) for value in spelled[axis]) for axis in spelled}
    choices.check_cells(plan.matrix, sizes)
