"""Running the queue's jobs one after another, each in a process of its own."""

import contextlib
import datetime
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator

from torchmatrix.service.config import Config
from torchmatrix.service.queue import ACTIVE, WATCH, Job, Queue, State
from torchmatrix.service.worker import WORKER_LOCK
from torchmatrix.store import Store
from torchmatrix.util import interrupts
from torchmatrix.util.errors import TorchmatrixError
from torchmatrix.util.workspace import locked

_POLL_SECONDS = 0.2
_RETRY_SECONDS = 10
_PATIENCE_SECONDS = 60
_MOST_CRASHES = 3


class Dispatcher:
    """The thread that starts a worker process for each queued job in turn.

    A worker stops when its standard input closes, which happens on a cancel and when the server
    dies.
    """

    def __init__(self, config: Config, store: Store) -> None:
        self._config = config
        self._lock = store.folder / WORKER_LOCK
        self._queue = Queue(store.db)
        self._stopping = threading.Event()

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Run jobs while this block lasts. At its end, a job under way is queued again."""
        thread = threading.Thread(target=self._loop)
        thread.start()
        try:
            yield
        finally:
            self._stopping.set()
            thread.join()

    def _loop(self) -> None:
        while not self._stopping.wait(_POLL_SECONDS):
            try:
                self._watch()
                if job := next(iter(self._queue.active()), None):
                    self._take(job)
            except (TorchmatrixError, OSError) as error:
                print(f"error: the queue stands still: {error}", file=sys.stderr)
                self._stopping.wait(_RETRY_SECONDS)

    def _take(self, job: Job) -> None:
        if job.state is not State.QUEUED:
            # Of a server that was killed. Its worker may still be cleaning up.
            with contextlib.suppress(BlockingIOError), locked(self._lock, wait=False):
                self._settle(job, interrupts.EXIT_CODE)
        elif self._queue.move(job.id, (State.QUEUED,), State.RUNNING):
            self._settle(job, self._work(job))

    def _work(self, job: Job) -> int:
        program = "from torchmatrix.service.worker import main; main()"
        argv = [sys.executable, "-P", "-c", program]
        with subprocess.Popen(argv, stdin=subprocess.PIPE, start_new_session=True) as worker:
            assert worker.stdin
            # Not as arguments, where every user could read an index's password.
            with contextlib.suppress(BrokenPipeError), worker.stdin:
                pickle.dump((self._config, job.id), worker.stdin)
                worker.stdin.flush()
                while worker.poll() is None and not self._stopping.wait(_POLL_SECONDS):
                    if (current := self._queue.get(job.id)) and current.state is State.CANCELLING:
                        break
            try:
                return worker.wait(_PATIENCE_SECONDS)
            except subprocess.TimeoutExpired:
                worker.kill()
                return interrupts.EXIT_CODE

    def _settle(self, job: Job, code: int) -> None:
        """Cancel, fail or requeue a job that its worker did not bring to an end."""
        self._queue.move(job.id, (State.CANCELLING,), State.CANCELLED)
        crashes = job.crashes + (code != interrupts.EXIT_CODE)
        if crashes >= _MOST_CRASHES:
            summary = f"its worker died {crashes} times, at last with code {code}"
            self._queue.move(job.id, (State.RUNNING,), State.FAILED, summary=summary)
        elif self._queue.move(job.id, (State.RUNNING,), State.QUEUED, crashes=crashes):
            self._queue.tell(job.id, "interrupted; it goes on from its finished trials")

    def _watch(self) -> None:
        """Queue a look at the index for new releases, if one is due.

        The interval counts from the end of the last look, so a restart does not reset it.
        """
        if not self._config.watch:
            return
        last = next(iter(self._queue.latest(1, WATCH)), None)
        if last:
            ended = datetime.datetime.fromisoformat(last.finished or last.created)
            waited = (datetime.datetime.now(datetime.UTC) - ended).total_seconds()
            if last.state in ACTIVE or waited < self._config.watch:
                return
        self._queue.submit({"kind": WATCH})
        earlier = self._queue.latest(3, WATCH)[2:]
        # Looks that found nothing would soon be all that the list shows.
        for job in earlier:
            if not job.runs and last and job.summary == last.summary:
                self._queue.forget(job.id)
