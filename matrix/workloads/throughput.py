"""How fast a matrix product, a convolution and attention are, each checked before it is timed.

faithful  1 GPU, in float16
cpu       float32, and smaller shapes
"""

import argparse
from typing import Any, Callable

import support
import torch
from torch.nn import functional

CHECKED_ROWS = 8


def attend_by_hand(query: Any, key: Any, value: Any) -> Any:
    return (query @ key.transpose(-1, -2) / query.shape[-1] ** 0.5).softmax(-1) @ value


def exact(tensor: Any) -> Any:
    return tensor.cpu().double()


def report(name: str, operations: float, step: Callable[[], Any], device: Any, rounds: int) -> None:
    seconds = support.best_seconds(step, device, rounds)
    print("METRIC %s_gflops=%g better=higher" % (name, operations / seconds / 1e9))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20, help="timed rounds; the best one counts")
    rounds = parser.parse_args().rounds
    device = support.begin(gpus_for_faithful=1)
    on_gpu = device.type == "cuda"
    dtype, tolerance = (torch.float16, 1e-2) if on_gpu else (torch.float32, 1e-4)

    def random(*shape: int) -> Any:
        return torch.randn(*shape).to(device, dtype)

    side = 8192 if on_gpu else 768
    left, right = random(side, side), random(side, side)
    reference = exact(left[-CHECKED_ROWS:]) @ exact(right)
    support.check_close("the matrix product", (left @ right)[-CHECKED_ROWS:], reference, tolerance)
    report("matmul", 2 * side**3, lambda: left @ right, device, rounds)

    count, channels, width = (128, 256, 56) if on_gpu else (8, 64, 32)
    x, weight = random(count, channels, width, width), random(channels, channels, 3, 3)
    reference = support.convolve(exact(x[-1:]), exact(weight))
    output = functional.conv2d(x, weight, padding=1)
    support.check_close("the convolution", output[-1:], reference, tolerance)
    operations = 2 * 9 * channels * output.numel()
    report("conv", operations, lambda: functional.conv2d(x, weight, padding=1), device, rounds)

    # A release with no fused attention is timed on what its users write in place of that.
    attend = getattr(functional, "scaled_dot_product_attention", attend_by_hand)
    count, length = (8, 2048) if on_gpu else (2, 512)
    heads = [random(count, 8, length, 64) for _ in range(3)]
    reference = attend_by_hand(*(exact(each[-1, -1]) for each in heads))
    support.check_close("attention", attend(*heads)[-1, -1], reference, tolerance)
    report("attention", 4 * length * heads[0].numel(), lambda: attend(*heads), device, rounds)


if __name__ == "__main__":
    main()
