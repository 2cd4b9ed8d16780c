"""Read the partitions and nodes that Slurm lists, and decide which of them a cell may use."""

import collections
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from torchmatrix.definition.slurm import SlurmOptions
from torchmatrix.execution.executors.slurm import tools
from torchmatrix.util.errors import UsageError, suggest
from torchmatrix.util.units import MIB

# The variables by which sites and users give sbatch its defaults.
_DEFAULTS = ("partition", "account", "qos", "reservation", "constraint", "wckey")
_OUT_OF_SERVICE = ("down", "drain", "fail", "future", "inval")
_GPUS = re.compile(r"(?:^|,)gpu(?::([^:,(]+))?(?::no_consume)?:(\d+)")
# Slurm's own names for MIG instances end in the profile, as nvidia_a100_3g.20gb does.
_MIG_TYPE = re.compile(r"\dg[._]\d+gb|(^|[_.-])(mig|\dg($|[_.-]))", re.IGNORECASE)


@dataclass(frozen=True)
class Node:
    """This describes one node as a member of one partition.

    `minutes` is the time limit of a job, and `trouble` says why the node takes no jobs. `gpus` is
    how many one trial can have, all of the node's best type, which `gpu_types` names. `all_gpus`
    also counts its other types, and every MIG instance.
    """

    name: str
    partition: str
    address: str
    cpus: int
    memory: int | None
    gpus: int
    gpu_types: tuple[str, ...]
    features: frozenset[str]
    minutes: int | None
    trouble: str | None
    all_gpus: int = 0

    @property
    def is_mig(self) -> bool:
        """Return whether a trial gets a MIG instance here, as far as the type's name tells."""
        return any(map(_MIG_TYPE.search, self.gpu_types))


@dataclass(frozen=True)
class Place:
    """A place is the partitions, and perhaps the one node, that a cell asks to run on."""

    partitions: tuple[str, ...]
    node: str | None = None

    def __str__(self) -> str:
        return f"node {self.node}" if self.node else f"partition {','.join(self.partitions)}"


@dataclass(frozen=True)
class Cluster:
    """This is what Slurm listed at the time of reading, together with the user's options.

    `excluded` has the nodes that the option `exclude` names.
    """

    options: SlurmOptions
    nodes: tuple[Node, ...]
    default: str | None
    excluded: frozenset[str]

    @classmethod
    def read(cls, given: SlurmOptions) -> "Cluster":
        """Ask Slurm for its nodes and partitions, without submitting anything."""
        tools.check_installed()
        inherited = {name: os.environ.get(f"SBATCH_{name.upper()}") for name in _DEFAULTS}
        options = {**{name: text for name, text in inherited.items() if text}, **given}
        fields = "--format=%N|%P|%o|%c|%m|%G|%f|%l|%a|%T"
        lines = tools.ask("sinfo", "--Node", "--all", "--noheader", fields)
        rows = [row for line in lines if len(row := line.split("|")) == 10 and row[0]]
        default = next((row[1][:-1] for row in rows if row[1].endswith("*")), None)
        exclude = options.get("exclude")
        excluded = tools.ask("scontrol", "--", "show", "hostnames", str(exclude)) if exclude else ()
        return cls(
            options, tuple(_node(row, options) for row in rows), default, frozenset(excluded)
        )

    def place(self, cell: Mapping[str, str]) -> Place:
        """Return where a cell asks to run. Raise UsageError for an unknown partition or node."""
        node = cell["node"].strip() if "node" in cell else None
        known = list(dict.fromkeys(n.partition for n in self.nodes))
        homes = [n.partition for n in self.nodes if n.name == node]
        if node and not homes:
            names = list(dict.fromkeys(n.name for n in self.nodes))
            tip = suggest(node, names)
            raise UsageError(f"unknown node {node!r}", tip if len(tip) < 200 else "see `sinfo -N`")
        usual = homes[0] if homes and self.default not in homes else self.default
        named = cell.get("partition") or self.options.get("partition") or usual
        if not named:
            raise UsageError("this cluster has no default partition", "add --slurm partition=NAME")
        partitions = tuple(name.strip() for name in str(named).split(","))
        for name in partitions:
            if name not in known:
                raise UsageError(f"unknown partition {name!r}", suggest(name, known))
        return Place(partitions, node)

    def members(self, place: Place) -> list[Node]:
        """Return the nodes of a place that the options allow, each once, in service or not."""
        constraint = str(self.options.get("constraint", ""))
        found = [
            node
            for node in self.nodes
            if node.partition in place.partitions
            and place.node in (None, node.name)
            and node.name not in self.excluded
            and _meets(node.features, constraint)
        ]
        return list({n.name: n for n in sorted(found, key=lambda n: not n.trouble)}.values())

    def with_gpus(self, place: Place) -> list[Node]:
        """Return the nodes of one type of GPU, so that no result depends on which was free.

        Whole GPUs come before MIG instances, then the type with the most in a node, and then the
        one with the most nodes.
        """
        kinds: dict[tuple[str, ...], list[Node]] = collections.defaultdict(list)
        for node in self.members(place):
            if node.gpus:
                kinds[node.gpu_types].append(node)

        def merit(nodes: list[Node]) -> tuple[bool, bool, int, int]:
            in_service = any(not node.trouble for node in nodes)
            return in_service, not nodes[0].is_mig, max(n.gpus for n in nodes), len(nodes)

        return max(kinds.values(), key=merit, default=[])

    def most_memory(self, cell: Mapping[str, str]) -> int:
        """Return the memory of the largest node that the cell may use, or 0 if unknown."""
        return max((node.memory or 0 for node in self.members(self.place(cell))), default=0)


def lack_of_service(nodes: Sequence[Node], number: int) -> str | None:
    """Return why `number` of these nodes cannot be had however long one waits, or else None."""
    if sum(not node.trouble for node in nodes) >= number:
        return None
    troubles = list(dict.fromkeys(node.trouble for node in nodes if node.trouble))
    return "no job can start: " + (", ".join(troubles[:5]) or "Slurm no longer lists its nodes")


def gpu_type(options: SlurmOptions) -> str | None:
    """Return the type of GPU that the option `gres` names, if it names one."""
    found = re.search(r"(?:^|,)gpu:([^,]+)", str(options.get("gres", "")))
    return found[1] if found else None


def _node(row: list[str], options: SlurmOptions) -> Node:
    name, partition, address, cpus, memory, gres, features, limit, availability, state = row
    partition = partition.removesuffix("*")
    counts: collections.Counter[str] = collections.Counter()
    for kind, number in _GPUS.findall(gres):
        if gpu_type(options) in (None, kind) and int(number):
            counts[kind] += int(number)
    best = max(sorted(counts), key=lambda k: (not _MIG_TYPE.search(k), counts[k]), default="")
    trouble = None
    if availability != "up":
        trouble = f"partition {partition} is {availability}"
    elif state.startswith(_OUT_OF_SERVICE):
        trouble = f"{name} is {state.rstrip('*~#!%$@^-')}"
    elif state.startswith("maint") and "reservation" not in options:
        trouble = f"{name} is reserved for maintenance"
    return Node(
        name,
        partition,
        address,
        int(cpus),
        # A node whose memory is not configured is listed with 1.
        int(memory) * MIB if int(memory) > 1 else None,
        1 if _MIG_TYPE.search(best) else counts[best],
        (best,) if counts else (),
        frozenset(features.split(",")),
        _minutes(limit),
        trouble,
        counts.total(),
    )


def _minutes(limit: str) -> int | None:
    found = re.fullmatch(r"(?:(\d+)-)?(?:(\d+):)?(\d+):\d+", limit)
    days, hours, minutes = (int(part or 0) for part in found.groups()) if found else (0, 0, 0)
    return (days * 24 + hours) * 60 + minutes or None


def _meets(features: frozenset[str], constraint: str) -> bool:
    """Return whether a node's features meet a constraint.

    Anything but a plain list of features counts as met, and is left for sbatch to enforce.
    """
    if re.fullmatch(r"[\w.-]+([&,][\w.-]+)*", constraint):
        return features >= set(re.split("[&,]", constraint))
    if re.fullmatch(r"[\w.-]+(\|[\w.-]+)+", constraint):
        return not features.isdisjoint(constraint.split("|"))
    return True
