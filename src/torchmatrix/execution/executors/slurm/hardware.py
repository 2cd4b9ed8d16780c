"""Work out what a cluster's nodes can give a job, as far as Slurm's own lists tell."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from torchmatrix import axes
from torchmatrix.axes import spelling
from torchmatrix.definition.workload import Workload
from torchmatrix.environments.resolve.hardware import Hardware
from torchmatrix.execution.executors.slurm.cluster import Cluster
from torchmatrix.execution.executors.slurm.needs import HEADROOM
from torchmatrix.util.errors import UsageError
from torchmatrix.util.units import parse_size, rough_size


@dataclass(frozen=True)
class ClusterHardware(Hardware):
    """This is the hardware of a cluster's nodes. The login node's own GPUs do not count."""

    cluster: Cluster = field(kw_only=True)

    def check(self, asked: Mapping[str, str]) -> None:
        self.cluster.place(asked)
        if spelling.normal_value("glibc", asked.get("glibc", axes.LATEST)) == axes.HOST:
            raise UsageError(
                "glibc=host would be the login node's, so it does not go with --executor slurm",
                "name the nodes' version, or run torchmatrix itself under srun",
            )
        image = spelling.normal_value("image", asked.get("image", axes.NONE))
        if axes.has_existing_python(asked) and image == axes.NONE:
            raise UsageError(
                "an existing environment does not go with --executor slurm",
                "test the stack that `torchmatrix capture` finds in it, or run under srun",
            )

    def _most(self, workload: Workload, stack: Mapping[str, str]) -> tuple[int, str]:
        place = self.cluster.place(stack)
        nodes = self.cluster.with_gpus(place)
        counts = sorted((node.gpus for node in nodes), reverse=True)
        most = counts[workload.nodes - 1] if len(counts) >= workload.nodes else 0
        if most and nodes[0].is_mig:
            return most, f"{place} has MIG instances, of which a trial can use only one"
        each = f" on each of {workload.nodes} nodes" if workload.nodes > 1 else ""
        return most, f"Slurm lists {most} for {place}{each}"

    def _misfit(self, workload: Workload, stack: Mapping[str, str]) -> str | None:
        place = self.cluster.place(stack)
        nodes = self.cluster.members(place)
        if not nodes:
            limits = [f"partition {','.join(place.partitions)}"]
            options = self.cluster.options
            limits += [f"{o}={options[o]}" for o in ("constraint", "exclude") if o in options]
            return f"{place.node or 'any node'} is ruled out by {' and '.join(limits)}"
        if len(nodes) < workload.nodes:
            return f"it needs {workload.nodes} nodes, and {place} gives {len(nodes)}"
        memory, most = stack.get("memory", axes.NONE), self.cluster.most_memory(stack)
        if memory != axes.NONE and 0 < most < parse_size(memory, "memory") + HEADROOM:
            return f"it needs over {memory} of memory, and {place} has {rough_size(most)} at most"
        return None
