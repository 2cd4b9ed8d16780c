"""Survey what the nodes are like now. Only a job on a node can tell its driver and runtimes."""

import contextlib
import threading
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from torchmatrix.environments.settings import Settings
from torchmatrix.execution.executors.slurm import needs
from torchmatrix.execution.executors.slurm.cluster import Cluster, Node, Place, lack_of_service
from torchmatrix.execution.executors.slurm.orders import Order, Report, Work
from torchmatrix.execution.executors.slurm.queue import Queue
from torchmatrix.execution.host import Host
from torchmatrix.execution.runtimes import AUTO
from torchmatrix.util import cancellation
from torchmatrix.util.errors import HarnessError, JobLost, JobRefused, SchedulerError, UsageError
from torchmatrix.util.memo import Memo
from torchmatrix.util.progress import Progress
from torchmatrix.util.units import count

SUBMISSIONS = 3
# Seconds that a node gets to vouch for its stored trials. After that they are run again.
_PATIENCE = 120
# A place, and whether its jobs have GPUs.
SiteKey = tuple[Place, bool]


@dataclass(eq=False)
class Site:
    """A site is the nodes of a place that are like `host`, the node that was surveyed first.

    Trials keep to these, or a bisect would blame a version for the node that it happened to get.
    `alike` says of each node seen in this run whether it is like `host`.
    """

    place: Place
    gpu: bool
    host: Host
    members: list[Node]
    alike: dict[str, bool] = field(default_factory=dict)
    asked: set[str] = field(default_factory=set)

    @property
    def nodes(self) -> list[Node]:
        """Return the members that are not known to differ from `host`."""
        return [node for node in self.members if self.alike.get(node.name, True)]

    @property
    def unlike(self) -> frozenset[str]:
        """Return the names of the nodes that are known to differ from `host`.

        Among them may be one that joined the partition after its members were listed.
        """
        return frozenset(name for name, alike in self.alike.copy().items() if not alike)


class Sites:
    """This surveys each site once, and keeps track of which nodes are alike.

    `runtime` is the name that was asked for until the first node reports the one that it chose.
    """

    def __init__(
        self, cluster: Cluster, queue: Queue, settings: Settings, runtime: str, progress: Progress
    ) -> None:
        self._cluster = cluster
        self._queue = queue
        # No address goes to a node, since one can hold a password.
        self._settings = Settings(settings.cache, "", budget=settings.budget, offline=True)
        self._progress = progress
        self._mutex = threading.Lock()
        self._memo: Memo[Site | HarnessError] = Memo()
        self._hosts: list[Host] = []
        self.runtime = runtime

    def survey(self, keys: Iterable[SiteKey]) -> None:
        """Survey these sites in parallel. Raise the first error if none of them is usable."""
        with cancellation.ThreadPool(32) as pool:
            found = list(pool.map(self.get, dict.fromkeys(keys)))
        errors = [each for each in found if isinstance(each, HarnessError)]
        if errors and len(errors) == len(found):
            error = errors[0]
            raise UsageError(error.message, error.tip) if isinstance(error, JobRefused) else error

    def get(self, key: SiteKey) -> Site | HarnessError:
        """Return a site, or the error that its survey met. It is surveyed on first use."""

        def surveyed() -> Site | HarnessError:
            try:
                return self._site(*key)
            except HarnessError as error:
                return error

        return self._memo.get(key, surveyed)

    def only_host(self) -> Host | None:
        """Return the surveyed host if every survey ran on the same node, or else None."""
        hosts = self._hosts
        return max(hosts, key=lambda h: len(h.gpus)) if len({h.name for h in hosts}) == 1 else None

    def order(self, site: Site, work: Work | None = None) -> Order:
        """Return a new order for a job on the site. Without `work` it is a survey."""
        spool = self._queue.spool.folder
        return Order(spool, self._settings, self.runtime, site.host.cores, site.gpu, work)

    def vouch(self, wanted: Mapping[Site, set[str]]) -> None:
        """Survey these nodes too, if they can be had soon, so that their stored trials count."""
        tickets = []
        for site, names in wanted.items():
            for node in site.members:
                if node.name in names - site.asked - site.alike.keys() and not node.trouble:
                    site.asked.add(node.name)
                    need = needs.for_survey(self._cluster, site.place, [node], site.gpu)
                    tickets.append((site, self._queue.send(self.order(site), need, _PATIENCE)))
        for site, ticket in tickets:
            with contextlib.suppress(SchedulerError):
                self.saw(site, ticket.wait())

    def saw(self, site: Site, report: Report) -> None:
        """Record whether each node that a job ran on is like the site's host."""
        for host in report.hosts:
            alike = host.identity() == site.host.identity()
            with self._mutex:
                news = not alike and site.alike.get(host.name, True)
                site.alike[host.name] = alike
            if news:
                self._progress.note(
                    f"leaving out {_described(host)}, which is not like {_described(site.host)}; "
                    f"-a node={host.name} tests it"
                )

    def _site(self, place: Place, gpu: bool) -> Site:
        cluster = self._cluster
        members = cluster.with_gpus(place) if gpu else cluster.members(place)
        if trouble := lack_of_service(members, 1):
            raise SchedulerError(trouble)
        # The others may be of a kind with too few GPUs, on a cluster that names no types.
        most = max(node.gpus for node in members if not node.trouble) if gpu else 0
        need = needs.for_survey(cluster, place, [n for n in members if n.gpus >= most], gpu)
        report = self._look(need, needs.cpus_of(cluster, members), gpu)
        (host,) = report.hosts
        if report.trial:
            raise SchedulerError(f"on {host.name}, {report.trial.reason}")
        with self._mutex:
            if self.runtime not in (AUTO, report.runtime):
                differs = f"{host.name} would use {report.runtime}, and another node {self.runtime}"
                raise SchedulerError(differs, "choose one with --runtime")
            self.runtime = report.runtime
            self._hosts.append(host)
        self._progress.note(f"{place}: {_described(host)}")
        if left := [node for node in cluster.members(place) if node not in members and node.gpus]:
            tip = "choose their type with --slurm gres=gpu:TYPE"
            self._progress.note(f"leaving out {count(len(left), 'node')} with other GPUs; {tip}")
        return Site(place, gpu, host, members, {host.name: True})

    def _look(self, need: needs.Needs, cores: int, gpu: bool) -> Report:
        def once() -> Report:
            order = Order(self._queue.spool.folder, self._settings, self.runtime, cores, gpu)
            return self._queue.send(order, need).wait()

        with self._progress.working(f"looking at {need.place}"):
            for _ in range(SUBMISSIONS - 1):
                try:
                    return once()
                except JobLost as lost:
                    self._progress.note(f"{lost.message}; submitting it again")
            return once()


def _described(host: Host) -> str:
    gpu = [host.gpus[0].name] if host.gpus else []
    driver = [f"driver {host.driver}"] if host.driver else []
    return f"{host.name} ({', '.join([*gpu, *driver, f'kernel {host.kernel}', host.cpu])})"
