"""Decide which ranks of a workload run on this host and where they meet, and read their logs."""

import contextlib
import random
import re
import socket
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from torchmatrix.util.errors import HarnessError, UsageError

# Below the ports that the kernel hands out by itself, and clear of torchrun's 29400 and 29500.
_PORTS = range(20000, 29000)
_PREFIX = re.compile(r"\[rank(\d{1,9})\]: ?")


@dataclass(frozen=True)
class Share:
    """A share is the part of a workload's ranks that runs on this host.

    Rank 0 is on node 0, and listens at `address` and `port`.
    """

    node_rank: int
    nodes: int
    address: str
    port: int

    def ranks(self, world: int) -> range:
        """Return the ranks that run on this host, out of `world` ranks in all."""
        if not 0 <= self.node_rank < self.nodes <= world:
            raise UsageError(
                f"{world} ranks leave none for node {self.node_rank} of {self.nodes}",
                "give at least one rank for each node",
            )
        return range(
            world * self.node_rank // self.nodes, world * (self.node_rank + 1) // self.nodes
        )

    def variables(self, world: int) -> list[dict[str, str]]:
        """Return the variables that torchrun would set, for each rank that runs on this host."""
        here = self.ranks(world)
        common = {
            "WORLD_SIZE": world,
            "LOCAL_WORLD_SIZE": len(here),
            "GROUP_RANK": self.node_rank,
            "GROUP_WORLD_SIZE": self.nodes,
            "ROLE_NAME": "default",
            "ROLE_WORLD_SIZE": world,
            "MASTER_ADDR": self.address,
            "MASTER_PORT": self.port,
            "TORCHELASTIC_RUN_ID": f"torchmatrix-{self.port}",
            "TORCHELASTIC_RESTART_COUNT": 0,
            "TORCHELASTIC_MAX_RESTARTS": 0,
            # There is no agent, so rank 0 serves the store, as it does on every torch.
            "TORCHELASTIC_USE_AGENT_STORE": False,
        }
        each = ({"RANK": r, "ROLE_RANK": r, "LOCAL_RANK": r - here.start, **common} for r in here)
        return [{name: str(value) for name, value in env.items()} for env in each]


@contextlib.contextmanager
def reserved_port() -> Iterator[int]:
    """Yield a free port that no other trial on this host gets meanwhile, whoever runs it.

    Rank 0 has to bind the port itself, so what is held is an abstract socket named after it.
    """
    for port in random.sample(_PORTS, len(_PORTS)):
        with socket.socket(socket.AF_UNIX) as claim:
            try:
                claim.bind(f"\0torchmatrix-port-{port}")
                with socket.socket() as trying:
                    trying.bind(("", port))
            except OSError:
                continue
            yield port
            return
    raise HarnessError(f"no port from {_PORTS.start} to {_PORTS[-1]} is free for the ranks")


def split_line(line: str) -> tuple[int | None, str]:
    """Split a line of the log into the rank that wrote it, if it names one, and the text."""
    found = _PREFIX.match(line)
    return (int(found[1]), line[found.end() :]) if found else (None, line)


def lines_of(log: Iterable[str], rank: int | None) -> Iterable[str]:
    """Return the lines that one rank wrote, or the whole log if `rank` is None."""
    return log if rank is None else (text for by, text in map(split_line, log) if by == rank)
