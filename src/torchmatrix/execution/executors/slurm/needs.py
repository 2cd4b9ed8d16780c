"""What a job asks of Slurm, and that as options of sbatch."""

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
    """Jobs with equal needs go out as one array. `among` names the nodes that will do."""

    place: Place
    among: frozenset[str]
    options: tuple[tuple[str, str | bool], ...]
    nodes: int = 1


def place_key(cluster: Cluster, place: Place) -> str:
    """Equal where the same is asked of the scheduler, as far as that can change a result."""
    paperwork = (*_PAPERWORK, "mail-type", "mail-user", "partition", "exclude", "reservation")
    return digest(vars(place), {k: v for k, v in cluster.options.items() if k not in paperwork})


def cpus_of(cluster: Cluster, nodes: Sequence[Node]) -> int:
    """For one trial, unless it has more ranks."""
    return int(cluster.options.get("cpus-per-task") or min(_USUAL_CPUS, *(n.cpus for n in nodes)))


def for_survey(cluster: Cluster, place: Place, nodes: Sequence[Node], gpu: bool) -> Needs:
    """Little, so that it fits into a gap. The user's options stand: a site may demand them."""
    options = {"cpus-per-task": "1", "time": _time(nodes, 5), **cluster.options, "exclusive": False}
    if options.keys().isdisjoint(_MEMORY_OPTIONS):
        options |= _memory(nodes, GIB)
    return _needs(cluster, place, nodes, int(gpu), 1, options)


def for_trial(
    cluster: Cluster, place: Place, nodes: Sequence[Node], task: Task, alone: bool
) -> Needs:
    """The user's options stand, except that a memory limit under test decides the memory."""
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
    """Most trials end long before their timeout, so a short partition is no reason not to try."""
    return str(min(minutes, max(node.minutes or minutes for node in nodes)))


def _memory(nodes: Sequence[Node], size: int) -> dict[str, str | bool]:
    """Some of a node's memory is kept for the system."""
    sizes = [node.memory * 9 // 10 for node in nodes if node.memory]
    return {"mem": f"{min(size, *sizes) // MIB}M"} if sizes else {}
