"""Work out what a job asks of Slurm, and express that as options of sbatch."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from torchmatrix.definition.workload import ranks_per_node
from torchmatrix.execution.executors.slurm.cluster import Cluster, Node, Place, gpu_type
from torchmatrix.execution.trial.task import Task
from torchmatrix.util.digest import digest
from torchmatrix.util.units import GIB, MIB

# Beyond a cell's own memory limit, which has to be the one that a workload meets.
HEADROOM = GIB
_MEMORY_OF_A_RANK = 8 * GIB
_USUAL_CPUS = 4
# For starting, the probe, and taking the stacks of a hang.
_SPARE_MINUTES = 10
_MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")
# These decide when a job runs and who pays for it, and not what it runs on.
_PAPERWORK = ("account", "begin", "comment", "deadline", "nice", "qos", "time", "wckey")


@dataclass(frozen=True)
class Needs:
    """This is what a job asks of Slurm. Jobs with equal needs are submitted as one array.

    `among` names the nodes that the job may run on.
    """

    place: Place
    among: frozenset[str]
    options: tuple[tuple[str, str | bool], ...]
    nodes: int = 1


def place_key(cluster: Cluster, place: Place) -> str:
    """Return a digest of what is asked of Slurm, as far as that can change a result."""
    paperwork = (*_PAPERWORK, "mail-type", "mail-user", "partition", "exclude", "reservation")
    return digest(vars(place), {k: v for k, v in cluster.options.items() if k not in paperwork})


def cpus_of(cluster: Cluster, nodes: Sequence[Node]) -> int:
    """Return the number of CPUs for one trial. A trial with more ranks than that may get more."""
    return int(cluster.options.get("cpus-per-task") or min(_USUAL_CPUS, *(n.cpus for n in nodes)))


def for_survey(cluster: Cluster, place: Place, nodes: Sequence[Node], gpu: bool) -> Needs:
    """Return the needs of a survey, which are small so that it fits into a gap in the schedule.

    The user's options still apply, since a cluster may demand them.
    """
    options = {"cpus-per-task": "1", "time": _time(nodes, 5), **cluster.options, "exclusive": False}
    if options.keys().isdisjoint(_MEMORY_OPTIONS):
        options |= _memory(nodes, GIB)
    return _needs(cluster, place, nodes, int(gpu), 1, options)


def for_trial(
    cluster: Cluster, place: Place, nodes: Sequence[Node], task: Task, alone: bool
) -> Needs:
    """Return the needs of a trial.

    The user's options apply, except that a memory limit under test decides the job's memory.
    """
    workload = task.job.workload
    ranks = ranks_per_node(workload.ranks, workload.nodes)
    options: dict[str, str | bool] = {
        "cpus-per-task": str(max(task.host.cores, min(ranks, *(node.cpus for node in nodes)))),
        # A fault on our side is tried a second time in the same job.
        "time": _time(nodes, math.ceil(2 * workload.timeout / 60) + _SPARE_MINUTES),
        **cluster.options,
    }
    if limit := task.conditions.memory:
        options = {name: value for name, value in options.items() if name not in _MEMORY_OPTIONS}
        options |= {"mem": f"{(limit + HEADROOM) // MIB}M"} if nodes[0].memory else {}
    elif options.keys().isdisjoint(_MEMORY_OPTIONS):
        options |= _memory(nodes, _MEMORY_OF_A_RANK * max(ranks, task.gpus))
    options |= {"exclusive": True} if alone else {}
    return _needs(cluster, place, nodes, task.gpus, workload.nodes, options)


def _needs(
    cluster: Cluster,
    place: Place,
    nodes: Sequence[Node],
    gpus: int,
    number: int,
    options: dict[str, str | bool],
) -> Needs:
    among = frozenset(node.name for node in nodes)
    gres = [
        g for g in str(options.pop("gres", "")).split(",") if g.split(":")[0] not in ("", "gpu")
    ]
    if gpus:
        # On a node with several types, Slurm would hand out whichever is free.
        mixed = (node.gpu_types[0] for node in nodes if node.all_gpus > node.gpus)
        kind = gpu_type(cluster.options) or next(mixed, None)
        gres.append(":".join(filter(None, ["gpu", kind, str(gpus)])))
    else:
        options.pop("mem-per-gpu", None)
    others = {n.name for n in cluster.members(place) if n.all_gpus >= gpus} - among
    lists = {"partition": place.partitions, "gres": gres, "exclude": others | cluster.excluded}
    if len(among) == 1:
        lists |= {"nodelist": among, "exclude": ()}
    options |= {name: ",".join(sorted(values)) for name, values in lists.items()}
    return Needs(place, among, tuple(sorted((k, v) for k, v in options.items() if v)), number)


def _time(nodes: Sequence[Node], minutes: int) -> str:
    """Return a job's time limit in minutes, cut down to the longest that the nodes allow.

    Most trials end long before their timeout, so a short partition is no reason not to try.
    """
    return str(min(minutes, max(node.minutes or minutes for node in nodes)))


def _memory(nodes: Sequence[Node], size: int) -> dict[str, str | bool]:
    """Return the option that asks for `size` bytes, but leaves a tenth of a node to the system."""
    sizes = [node.memory * 9 // 10 for node in nodes if node.memory]
    return {"mem": f"{min(size, *sizes) // MIB}M"} if sizes else {}
