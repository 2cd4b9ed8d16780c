"""The bus bandwidth of an all-reduce, on one node or several.

As in nccl-tests, that is the message's size over its time, times 2(n - 1)/n for n ranks. The factor
makes it the speed of the links, whatever the number of ranks.

    faithful  2 GPUs over NCCL, or with --ranks and --nodes one GPU for each rank
    cpu       Gloo ranks, and a smaller message
"""

import argparse
import os
from typing import Any

import support
import torch
import torch.distributed as dist


def bus_bandwidth(size_in_bytes: int, seconds: float, ranks: int) -> float:
    """Return it in GB/s."""
    return size_in_bytes / seconds / 1e9 * 2 * (ranks - 1) / ranks


def measure(rank: int, size: int, device: Any, options: argparse.Namespace) -> None:
    mebibytes = options.mebibytes or (256 if device.type == "cuda" else 16)
    values = torch.full((mebibytes << 18,), rank + 1.0, device=device)
    dist.all_reduce(values)
    expected = size * (size + 1) / 2
    support.check((values == expected).all(), "the sum on rank %d is not %g" % (rank, expected))
    # Zeros stay finite however often they are added up.
    values.zero_()
    times = []
    for _ in range(options.rounds + support.WARM_UP_ROUNDS):
        dist.barrier()
        times.append(support.seconds_of(lambda: dist.all_reduce(values), device))
    # A round lasts as long as its slowest rank does.
    slowest = torch.tensor(times[support.WARM_UP_ROUNDS :], device=device)
    dist.all_reduce(slowest, op=dist.ReduceOp.MAX)
    if rank == 0:
        speed = bus_bandwidth(mebibytes << 20, slowest.min().item(), size)
        print("METRIC bus_bandwidth_gb_s=%g better=higher" % speed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mebibytes", type=int, help="the size of the message")
    parser.add_argument("--rounds", type=int, default=20, help="timed rounds; the best one counts")
    options = parser.parse_args()
    is_launched = "RANK" in os.environ
    size, here = (int(os.environ.get(name, 2)) for name in ("WORLD_SIZE", "LOCAL_WORLD_SIZE"))
    if size < 2 or 0 < support.gpu_count() < here:
        support.cannot_test("an all-reduce needs two ranks or more, each with a GPU of its own")
    support.begin(gpus_for_faithful=here)
    if is_launched:
        support.run_as_launched(measure, options)
    else:
        support.run_ranks(measure, options)


if __name__ == "__main__":
    main()
