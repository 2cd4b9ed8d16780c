"""Runs the workloads' ranks so that Gloo's threads lose every race against the main thread.

All of a rank's threads share one core, and Gloo's run only while the main one waits. With --plain
the ranks destroy their group in the usual way, which on torch 2.6.0 then nearly always deadlocks.
"""

import os
import sys
import time

import amp_ddp
import nccl_broadcast
import support
import torch
import torch.distributed as dist

leave_group = support.leave_group


def other_threads():
    return {int(thread) for thread in os.listdir("/proc/self/task")} - {os.getpid()}  # noqa: PTH208


def with_late_threads(rank, size, device, body, argument):
    core = {min(os.sched_getaffinity(0))}
    os.sched_setaffinity(0, core)
    for thread in other_threads():
        os.sched_setaffinity(thread, core)
        os.sched_setscheduler(thread, os.SCHED_IDLE, os.sched_param(0))
    body(rank, size, device, argument)


def leave_plainly(_device):
    dist.barrier()
    dist.destroy_process_group()


def leave_and_see_the_threads_end(device):
    """A teardown that merely leaked the group would not deadlock either, and would test less."""
    leave_group(device)
    while other_threads():
        time.sleep(0.01)
    print("the group's threads have ended", flush=True)


def main():
    support.leave_group = leave_plainly if "--plain" in sys.argv else leave_and_see_the_threads_end
    # The first optimizer imports much of torch, which every rank would otherwise do again.
    torch.optim.SGD([torch.ones(1)], lr=1)
    for _ in range(2):
        support.run_ranks(with_late_threads, nccl_broadcast.broadcast, False)
        support.run_ranks(with_late_threads, amp_ddp.train, "off")


if __name__ == "__main__":
    main()
