"""Submit orders as job arrays, and follow each job until it reports or ends."""

import contextlib
import math
import re
import threading
import time
from concurrent.futures import Future, wait
from dataclasses import dataclass, field

from torchmatrix.execution.executors.slurm import sbatch, tools
from torchmatrix.execution.executors.slurm.cluster import Cluster, lack_of_service
from torchmatrix.execution.executors.slurm.needs import Needs
from torchmatrix.execution.executors.slurm.orders import Order, Report
from torchmatrix.execution.executors.slurm.spool import Spool
from torchmatrix.util import cancellation
from torchmatrix.util.errors import JobLost, JobRefused, SchedulerError
from torchmatrix.util.progress import Progress

# Seconds. Orders are gathered until there is a lull, so that they make up arrays.
_LULL, _LONGEST_GATHERING = 0.5, 10
_LEAST_POLL, _MOST_POLL = 1, 20
# For a network file system to show the report of a job that has ended well.
_REPORT_DELAY = 90
_LONGEST_SILENCE = 600
_SETTLED, _WORTH_A_NOTE = 5, 30
_LARGEST_ARRAY = 1000
# Slurm 23.11 and 24.05 without accounting can show InvalidAccount for a healthy job, for a while.
_ACCOUNT_SETTLED = 600.0
# Not ReqNodeNotAvail, which a busy scheduler also gives in passing: the nodes' states are asked.
_HOPELESS = re.compile(
    r"Partition(Config|NodeLimit|TimeLimit)|BadConstraints|Invalid(Account|QOS)|MaxMemPerLimit"
    r"|(Account|QOS)NotAllowed|DependencyNeverSatisfied|(Assoc|QOS)Max\w+Per(Job|Node)\w*|QOSMin\w+"
)


@dataclass(eq=False)
class Ticket:
    """A ticket tracks one order in the queue.

    The order is given up if its job has not started after `patience` seconds.
    """

    order: Order
    needs: Needs
    patience: float
    job: str = ""
    state: tools.State | None = None
    made: float = field(default_factory=time.monotonic)
    changed: float = field(default_factory=time.monotonic)
    report: Future[Report] = field(default_factory=Future)

    def wait(self) -> Report:
        """Wait for the job's report and return it. Raise SchedulerError if there will be none."""
        while not wait([self.report], cancellation.POLL_SECONDS).done:
            cancellation.check()
        return self.report.result()


class Queue:
    """The queue submits orders and collects their reports.

    One thread talks to Slurm for all the others, and polls less often the longer they wait.
    """

    def __init__(self, spool: Spool, cluster: Cluster, progress: Progress) -> None:
        self.spool = spool
        self._cluster = cluster
        self._progress = progress
        self._mutex = threading.Lock()
        self._new: list[Ticket] = []
        self._out: list[Ticket] = []
        self._noted: set[str] = set()
        self._sent = self._polled = self._answered = self._listed = time.monotonic()
        self._closed = threading.Event()
        self._thread = cancellation.thread(self._serve)

    def close(self) -> None:
        """Stop submitting and polling. The jobs go on until the spool ends them."""
        self._closed.set()
        self._thread.join()

    def send(self, order: Order, needs: Needs, patience: float = math.inf) -> Ticket:
        """Queue an order for submission and return its ticket. Any thread may call this."""
        with self._mutex:
            self._new.append(ticket := Ticket(order, needs, patience))
        return ticket

    def _serve(self) -> None:
        while not self._closed.wait(cancellation.POLL_SECONDS):
            try:
                self._submit()
                self._collect()
                self._poll()
            except Exception as error:  # Raised in the threads that wait.
                for ticket in self._out:
                    if not ticket.report.done():
                        ticket.report.set_exception(error)
            self._out = [ticket for ticket in self._out if not ticket.report.done()]

    def _submit(self) -> None:
        now = time.monotonic()
        with self._mutex:
            new = self._new
            if not new or (now - new[-1].made < _LULL and now - new[0].made < _LONGEST_GATHERING):
                return
            batch, self._new = new[:_LARGEST_ARRAY], new[_LARGEST_ARRAY:]
        if not self._out:
            self._answered = now
        self._out += batch
        for needs in dict.fromkeys(ticket.needs for ticket in batch):
            cancellation.check()
            tickets = [ticket for ticket in batch if ticket.needs == needs]
            try:
                jobs = sbatch.submit(self.spool, needs, [ticket.order for ticket in tickets])
            except SchedulerError as error:
                for ticket in tickets:
                    ticket.report.set_exception(error)
                continue
            for ticket, job in zip(tickets, jobs, strict=True):
                ticket.job = job
        self._sent = time.monotonic()

    def _collect(self) -> None:
        reported = self.spool.reported() if self._out else set()
        for ticket in self._out:
            if ticket.order.name in reported and not ticket.report.done():
                report = self.spool.report(ticket.order.name)
                for text in report.notes:
                    self._note(text)
                ticket.report.set_result(report)

    def _poll(self) -> None:
        now = time.monotonic()
        pause = min(max((now - self._sent) / 10, _LEAST_POLL), _MOST_POLL)
        if not self._out or now - self._polled < pause:
            return
        self._polled = now
        try:
            states = tools.states(self.spool.job_name)
        except SchedulerError as error:
            # Jobs go on while a controller restarts.
            self._note(f"waiting for Slurm: {error.message}")
            if now - self._answered > _LONGEST_SILENCE:
                raise
            return
        self._answered = now
        # A job may have reported and ended since the last look.
        self._collect()
        for ticket in (ticket for ticket in self._out if not ticket.report.done()):
            state = states.get(ticket.job) or self._last_known(ticket)
            if state != ticket.state:
                ticket.state, ticket.changed = state, now
            if verdict := self._verdict(ticket, state, now):
                if not state.ending:
                    with contextlib.suppress(SchedulerError):
                        tools.ask("scancel", ticket.job)
                ticket.report.set_exception(verdict)

    def _last_known(self, ticket: Ticket) -> tools.State:
        """Return the state of a job that squeue no longer lists.

        If nothing says how it ended, it counts as completed, so that its report is waited for.
        """
        if ticket.state and ticket.state.ending:
            return ticket.state
        state = tools.accounted(ticket.job)
        return state if state and state.ending else tools.State("COMPLETED")

    def _verdict(self, ticket: Ticket, state: tools.State, now: float) -> SchedulerError | None:
        lasted, place = now - ticket.changed, ticket.needs.place
        if state.ending and (state.name != "COMPLETED" or lasted > _REPORT_DELAY):
            said = sbatch.last_words(self.spool, ticket.job) if state.name == "FAILED" else ""
            return JobLost(f"job {ticket.job} {state.ending}{said}")
        if state.name != "PENDING":
            return None
        if now - ticket.made > ticket.patience:
            return SchedulerError(f"job {ticket.job} did not start in time")
        if lasted < _SETTLED:
            return None
        if re.search(r"launch.failed|requeued.held", state.reason):
            return JobLost(f"job {ticket.job} could not be launched")
        if trouble := self._trouble(ticket.needs, now):
            return SchedulerError(trouble)
        may_pass = state.reason == "InvalidAccount" and lasted < _ACCOUNT_SETTLED
        if _HOPELESS.fullmatch(state.reason) and not may_pass:
            tip = "see the options in [slurm]"
            return JobRefused(f"Slurm would never start a job on {place}: {state.reason}", tip)
        if now - ticket.made > _WORTH_A_NOTE:
            self._note(f"waiting for {place}: {state.reason.partition(',')[0]}")
        return None

    def _trouble(self, needs: Needs, now: float) -> str | None:
        if now - self._listed > _MOST_POLL:
            self._listed = now
            with contextlib.suppress(SchedulerError):
                self._cluster = Cluster.read(self._cluster.options)
        nodes = [node for node in self._cluster.members(needs.place) if node.name in needs.among]
        return lack_of_service(nodes, needs.nodes)

    def _note(self, text: str) -> None:
        if text not in self._noted:
            self._noted.add(text)
            self._progress.note(text)
