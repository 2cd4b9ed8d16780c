"""Compiles a small model, checks its output and gradients against eager mode, and times it.

faithful  1 GPU, through Triton
cpu       through the C++ compiler
"""

import copy
import importlib
from typing import Any, Tuple

import support
import torch
from torch import nn

WIDTH = 256


class Net(nn.Module):  # type: ignore[misc]
    """It has both pointwise work and reductions, so that the compiler has kernels to write."""

    def __init__(self) -> None:
        super().__init__()
        self.first, self.norm = nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH)
        self.second = nn.Linear(WIDTH, 10)
        home = "torch.compiler" if support.torch_release() >= (2, 3) else "torch._dynamo"
        self.is_compiling = importlib.import_module(home).is_compiling

    def forward(self, x: Any) -> Tuple[Any, Any]:
        """Return the output, and a number that is 1 only if this ran as compiled code."""
        x = self.norm(x + nn.functional.gelu(self.first(x)))
        return self.second(x).log_softmax(-1), x.new_full((1,), float(self.is_compiling()))


def step(model: Any, x: Any) -> Tuple[Any, Any]:
    model.zero_grad()
    output, was_compiled = model(x)
    output[:, 0].mean().backward()
    return output, was_compiled


def main() -> None:
    if not hasattr(torch, "compile"):
        support.cannot_test("torch.compile came with torch 2.0")
    device = support.begin(gpus_for_faithful=1)
    if device.type == "cuda" and torch.cuda.get_device_capability() < (7, 0):
        support.cannot_test("Triton needs compute capability 7.0")
    model, x = Net().to(device), torch.randn(2048, WIDTH).to(device)
    eager = copy.deepcopy(model)
    try:
        compiled = torch.compile(model, fullgraph=True)
    except RuntimeError as refusal:
        # Each release says so of the Pythons that came after it.
        if "Python" in str(refusal) and "support" in str(refusal):
            support.cannot_test(str(refusal))
        raise
    output, was_compiled = step(compiled, x)
    support.check(was_compiled.item() == 1, "the model ran in eager mode, and was not compiled")
    error = support.check_close("the compiled output", output, step(eager, x)[0], 1e-4)
    for (name, ours), theirs in zip(model.named_parameters(), eager.parameters()):
        support.check_close("the compiled gradient of " + name, ours.grad, theirs.grad, 1e-3)
    print("METRIC output_error=%g" % error)
    seconds = support.best_seconds(lambda: step(compiled, x), device, rounds=50)
    print("METRIC step_ms=%g better=lower" % (1000 * seconds))


if __name__ == "__main__":
    main()
