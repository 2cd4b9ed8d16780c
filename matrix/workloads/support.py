"""What the workloads share: comparing with a reference, naming the tier, and starting ranks."""

import importlib.util
import multiprocessing
import multiprocessing.connection
import os
import sys
import tempfile
import time
from typing import Any, Callable, Optional, Tuple

import torch

CANNOT_TEST = 125
# The first rounds of anything pay for choosing kernels, filling caches and opening connections.
WARM_UP_ROUNDS = 3


def gpu_count() -> int:
    return int(torch.cuda.device_count())


def torch_release() -> Tuple[int, int]:
    major, minor = torch.__version__.split(".")[:2]
    return int(major), int(minor)


def begin(gpus_for_faithful: int) -> Any:
    """Report the tier, and return the device. Reduced precision is only used where it is asked."""
    gpus = gpu_count()
    print("TIER", "faithful" if gpus >= gpus_for_faithful else "reduced" if gpus else "cpu")
    exact_float32()
    torch.manual_seed(0)
    return torch.device("cuda" if gpus else "cpu")


def exact_float32() -> None:
    if gpu_count() and torch_release() >= (1, 7):
        torch.backends.cudnn.allow_tf32 = False
        torch.backends.cuda.matmul.allow_tf32 = False


def cannot_test(why: str) -> None:
    print(why)
    sys.exit(CANNOT_TEST)


def need_apex() -> None:
    if not importlib.util.find_spec("apex"):
        cannot_test("there is no Apex in this cell")


def synchronize() -> None:
    """CUDA reports a fault late; this pins it to the step that caused it."""
    for index in range(gpu_count()):
        torch.cuda.synchronize(index)


def check(condition: object, what: str) -> None:
    """Unlike `assert`, this still checks under PYTHONOPTIMIZE."""
    if not condition:
        raise AssertionError(what)


def check_close(what: str, actual: Any, reference: Any, tolerance: float) -> float:
    """Fail unless the largest error, relative to the largest reference value, is in tolerance."""
    shapes = tuple(actual.shape), tuple(reference.shape)
    check(shapes[0] == shapes[1], "%s has shape %s, not %s" % (what, *shapes))
    actual, reference = (tensor.detach().cpu().double() for tensor in (actual, reference))
    scale = reference.abs().max().item()
    check(scale > 0, "the reference for %s is all zeros, which would prove nothing" % what)
    error = float((actual - reference).abs().max().item() / scale)
    # Written so that NaN fails.
    check(error <= tolerance, "%s is off by %.3g (tolerance %g)" % (what, error, tolerance))
    return error


def seconds_of(step: Callable[[], Any], device: Any) -> float:
    """Time one call, until the device has finished it too."""
    wait = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    step()
    wait()
    return time.perf_counter() - start


def best_seconds(step: Callable[[], Any], device: Any, rounds: int) -> float:
    """Return the shortest time after a warm-up, since other work can only make a round longer."""
    return min([seconds_of(step, device) for _ in range(WARM_UP_ROUNDS + rounds)][WARM_UP_ROUNDS:])


def convolve(x: Any, weight: Any, stride: int = 1, depthwise: bool = False) -> Any:
    """Convolve with half the kernel's size as padding, using only slices and products."""
    height, width = x.shape[2:]
    size = weight.shape[2]
    padded = torch.nn.functional.pad(x, (size // 2,) * 4)
    windows = (
        (padded[:, :, i : i + height : stride, j : j + width : stride], weight[:, :, i, j])
        for i in range(size)
        for j in range(size)
    )
    if depthwise:
        return sum(window * taps.reshape(1, -1, 1, 1) for window, taps in windows)
    return sum(torch.einsum("nchw,oc->nohw", [window, taps]) for window, taps in windows)


def check_convolution(what: str, x: Any, weight: Any, tolerance: float) -> float:
    """Forward and backward on these very tensors, against float64 on the CPU."""
    actual = [tensor.detach().requires_grad_() for tensor in (x, weight)]
    exact = [tensor.detach().cpu().double().clone().requires_grad_() for tensor in (x, weight)]
    output, reference = torch.nn.functional.conv2d(*actual, padding=1), convolve(*exact)
    upstream = torch.randn(*output.shape).to(output.dtype)
    output.backward(upstream.to(output.device))
    reference.backward(upstream.double())
    synchronize()
    return max(
        check_close(what + ": output", output, reference, tolerance),
        check_close(what + ": input gradient", actual[0].grad, exact[0].grad, tolerance),
        check_close(what + ": weight gradient", actual[1].grad, exact[1].grad, tolerance),
    )


def leave_group(device: Any) -> None:
    """Destroy the process group in an order that cannot deadlock on the GIL.

    Some releases hold the GIL while a group's destructor waits for Gloo's threads, and a thread
    that is freeing its last collective's tensors needs the GIL. The backend's own destructor
    releases it, so the backend is made to outlive the group.
    """
    import torch.distributed as dist

    dist.barrier()
    has_backend = hasattr(dist.group.WORLD, "_get_backend")
    backend = dist.group.WORLD._get_backend(device) if has_backend else None
    dist.destroy_process_group()
    del backend


def _rank_main(body: Callable[..., None], rank: int, size: int, meeting: str, *rest: Any) -> None:
    import torch.distributed as dist

    gpus = gpu_count()
    index = int(os.environ.get("LOCAL_RANK", rank)) if meeting == "env://" else rank
    if gpus:
        torch.cuda.set_device(index)
    else:
        torch.set_num_threads(1)
    exact_float32()
    dist.init_process_group(
        "nccl" if gpus else "gloo", init_method=meeting, rank=rank, world_size=size
    )
    device = torch.device("cuda", index) if gpus else torch.device("cpu")
    body(rank, size, device, *rest)
    leave_group(device)


def run_as_launched(body: Callable[..., None], *rest: Any) -> None:
    """Call body(rank, size, device, *rest) as the rank that a launcher has made this process."""
    _rank_main(body, int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), "env://", *rest)


def run_ranks(body: Callable[..., None], *rest: Any, deadline: Optional[float] = None) -> bool:
    """Call body(rank, size, device, *rest) in a new process for each rank.

    That is two ranks, or one on a single GPU. Exits if a rank fails. Returns False if the
    deadline passed; without one, a hang is left to the timeout outside.
    """
    size = 1 if gpu_count() == 1 else 2
    context: Any = multiprocessing.get_context("spawn" if gpu_count() else "fork")
    end = None if deadline is None else time.monotonic() + deadline
    with tempfile.TemporaryDirectory() as folder:
        meeting = "file://" + os.path.join(folder, "meeting")
        ranks = [
            context.Process(target=_rank_main, args=(body, rank, size, meeting, *rest))
            for rank in range(size)
        ]
        for process in ranks:
            process.start()
        running = {process.sentinel: process for process in ranks}
        try:
            while running:
                left = None if end is None else max(0, end - time.monotonic())
                ended = multiprocessing.connection.wait(list(running), left)
                if not ended:
                    return False
                for process in map(running.pop, ended):
                    process.join()
                    if process.exitcode:
                        sys.exit("rank %d ended with %d" % (ranks.index(process), process.exitcode))
        finally:
            for process in running.values():
                process.terminate()
                process.join()
    return True
