"""Apex's FusedAdam and FusedLayerNorm against torch's own, in float64 on the CPU.

    faithful  1 GPU

On the CPU Apex refuses the one and falls back to torch for the other, so a pass would mean nothing.
--cpu is for trying this script on a stand-in for Apex.
"""

import sys
from typing import Any

import support
import torch

# Odd sizes, and one tensor that takes more than one of the kernel's chunks.
SHAPES = ((3,), (129, 67), (70001,))


def check_adam(device: Any, decoupled: bool) -> float:
    from apex.optimizers import FusedAdam

    start = [torch.randn(*shape) for shape in SHAPES]
    fused = [tensor.clone().to(device).requires_grad_() for tensor in start]
    exact = [tensor.double().requires_grad_() for tensor in start]
    settings = {"lr": 0.01, "betas": (0.9, 0.99), "eps": 1e-6, "weight_decay": 0.1}
    plain = torch.optim.AdamW if decoupled else torch.optim.Adam
    optimizers = FusedAdam(fused, adam_w_mode=decoupled, **settings), plain(exact, **settings)
    for _ in range(5):
        for ours, theirs in zip(fused, exact):
            gradient = torch.randn(*ours.shape)
            ours.grad, theirs.grad = gradient.to(device), gradient.double()
        for optimizer in optimizers:
            optimizer.step()
        support.synchronize()
    # The change is compared, since the weights themselves would hide an error in it.
    return max(
        support.check_close(
            "FusedAdam: the update", ours.cpu() - first, theirs - first.double(), 1e-3
        )
        for ours, theirs, first in zip(fused, exact, start)
    )


def check_layer_norm(device: Any, dtype: Any, tolerance: float) -> float:
    from apex.normalization import FusedLayerNorm

    width = 333
    fused, exact = FusedLayerNorm(width).to(device, dtype), torch.nn.LayerNorm(width).double()
    with torch.no_grad():
        for ours, theirs in zip(fused.parameters(), exact.parameters()):
            theirs.copy_(ours.normal_())
    x, upstream = (torch.randn(4, 17, width).to(dtype) for _ in range(2))
    inputs = x.clone().to(device).requires_grad_(), x.double().requires_grad_()
    outputs = fused(inputs[0]), exact(inputs[1])
    outputs[0].backward(upstream.to(device))
    outputs[1].backward(upstream.double())
    support.synchronize()
    compared = {
        "output": outputs,
        "input gradient": (inputs[0].grad, inputs[1].grad),
        "weight gradient": (fused.weight.grad, exact.weight.grad),
        "bias gradient": (fused.bias.grad, exact.bias.grad),
    }
    return max(
        support.check_close("FusedLayerNorm in %s: %s" % (dtype, what), ours, theirs, tolerance)
        for what, (ours, theirs) in compared.items()
    )


def main() -> None:
    support.need_apex()
    device = support.begin(gpus_for_faithful=1)
    if device.type != "cuda" and "--cpu" not in sys.argv:
        support.cannot_test("Apex's fused kernels need a GPU")
    print("METRIC adam_error=%g" % max(check_adam(device, mode) for mode in (True, False)))
    print("METRIC layer_norm_error=%g" % check_layer_norm(device, torch.float32, 1e-4))
    if device.type == "cuda":
        check_layer_norm(device, torch.float16, 1e-2)


if __name__ == "__main__":
    main()
