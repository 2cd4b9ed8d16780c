"""An asynchronous broadcast with a callback, where each rank sees every GPU and owns one.

A rank that sets up its peer's GPU in the middle of a collective waits for a kernel that is
waiting for it. The hang is a matter of luck, but the stray context is not, so that is checked.

    faithful  2 GPUs over NCCL, with and without launch blocking
    reduced   one rank, which has futures and callbacks but cannot deadlock
    cpu       2 Gloo ranks
"""

import contextlib
import ctypes
import os
import time
from typing import Any, List

import support
import torch
import torch.distributed as dist

PROVOKING_SECONDS = 60.0
HEAD_START_SECONDS = 0.2


def has_context(index: int) -> bool:
    driver = ctypes.CDLL("libcuda.so.1")
    device, flags, active = ctypes.c_int(), ctypes.c_uint(), ctypes.c_int()
    failed = driver.cuDeviceGet(ctypes.byref(device), index) or driver.cuDevicePrimaryCtxGetState(
        device, ctypes.byref(flags), ctypes.byref(active)
    )
    support.check(not failed, "the driver could not say whether GPU %d has a context" % index)
    return bool(active.value)


def open_stream_on_peer() -> None:
    """A GPU in exclusive-process mode refuses a second process, which is no fault of the stack."""
    try:
        torch.cuda.Stream(device=1)
    except RuntimeError as error:
        if "busy or unavailable" not in str(error):
            raise
        print("the peer's GPU is in exclusive-process mode, so no hang can be provoked")
        # The error stays pending, and would be taken for that of the next kernel.
        with contextlib.suppress(RuntimeError):
            torch.zeros(1, device=0).add_(1).item()


def broadcast(rank: int, size: int, device: Any, provoke: bool) -> None:
    ranks = torch.ones(1, device=device)
    dist.all_reduce(ranks)
    support.check(ranks.item() == size, "the warm-up counted %g ranks" % ranks.item())
    sent = torch.arange(1.0, 1025.0)
    values = (sent.clone() if rank == 0 else torch.zeros_like(sent)).to(device)
    if provoke and rank == 0:
        time.sleep(2)
        open_stream_on_peer()
    elif rank == 0:
        # The receiver goes first, so a callback that runs too early finds that nothing has come.
        time.sleep(HEAD_START_SECONDS)
    work = dist.broadcast(values, 0, async_op=True)
    if support.torch_release() >= ((1, 8) if device.type == "cuda" else (1, 10)):
        seen: List[Any] = []
        work.get_future().then(lambda _: seen.append(values.cpu().clone())).wait()
        support.check(len(seen) == 1, "the callback ran %d times" % len(seen))
        support.check_close("what the callback saw on rank %d" % rank, seen[0], sent, 0)
    work.wait()
    support.check_close("the broadcast on rank %d" % rank, values, sent, 0)
    if device.type == "cuda" and not provoke:
        contexts = [index for index in range(support.gpu_count()) if has_context(index)]
        support.check(contexts == [rank], "rank %d has contexts on GPUs %s" % (rank, contexts))


def main() -> None:
    on_gpu = support.begin(gpus_for_faithful=2).type == "cuda"
    # New processes each time: the set-up that can deadlock happens once in each.
    for blocking in ("0", "1", "0") if on_gpu else ("0", "0"):
        os.environ["CUDA_LAUNCH_BLOCKING"] = blocking
        support.run_ranks(broadcast, False)
    if support.gpu_count() > 1:
        # Whether this hangs depends on the driver, so it is reported and not judged.
        finished = support.run_ranks(broadcast, True, deadline=PROVOKING_SECONDS)
        print("METRIC provoked_hang=%d" % (not finished))


if __name__ == "__main__":
    main()
