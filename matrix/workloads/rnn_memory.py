"""An LSTM that trains while holding more and more host memory.

The failure that this looks for is a "double free" in cuDNN's backward pass that looked like the
fault of a glibc update, and came from a memory limit. Cross `glibc` with `memory` to tell which.

    faithful  1 GPU: cuDNN's LSTM
    cpu       the CPU's LSTM, with the same growth in memory
"""

import argparse
from typing import Any

import support
import torch

WIDTH, LENGTH, BATCH = 256, 100, 32
# The first sample and the last, since a kernel that works in tiles goes wrong at the end.
CHECKED = slice(0, BATCH, BATCH - 1)


def reference(lstm: Any, x: Any) -> Any:
    """The LSTM equations step by step, in float64."""
    for weights in lstm.all_weights:
        w_input, w_hidden, b_input, b_hidden = (w.detach().cpu().double() for w in weights)
        hidden = cell = x.new_zeros(x.shape[1], WIDTH)
        outputs = []
        for row in x.unbind(0):
            gates = row @ w_input.t() + b_input + hidden @ w_hidden.t() + b_hidden
            admit, keep, candidate, show = gates.chunk(4, 1)
            cell = keep.sigmoid() * cell + admit.sigmoid() * candidate.tanh()
            hidden = show.sigmoid() * cell.tanh()
            outputs.append(hidden)
        x = torch.stack(outputs)
    return x


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=8)
    parser.add_argument("--hold", type=int, default=64, help="MiB kept at each step")
    options = parser.parse_args()
    device = support.begin(gpus_for_faithful=1)
    lstm = torch.nn.LSTM(WIDTH, WIDTH, num_layers=2).to(device)
    x = torch.randn(LENGTH, BATCH, WIDTH).to(device).requires_grad_()
    if device.type == "cuda":
        support.check(torch.backends.cudnn.is_acceptable(x), "cuDNN would not be used")
    # Samples do not affect each other, so a few of them make a cheap reference.
    few = x.detach()[:, CHECKED].cpu().double().requires_grad_()
    exact = reference(lstm, few)
    exact.pow(2).sum().backward()
    held, errors = [], []
    for step in range(options.steps):
        # No block holds zeros, which is how a page reads after it was freed by mistake.
        held.append(torch.full((options.hold << 18,), step + 1.0))
        x.grad = None
        lstm.zero_grad()
        output = lstm(x)[0]
        output.pow(2).sum().backward()
        support.synchronize()
        errors.append(support.check_close("LSTM output", output[:, CHECKED], exact, 1e-3))
        support.check_close("LSTM input gradient", x.grad[:, CHECKED], few.grad, 1e-3)
    for step, block in enumerate(held):
        support.check((block == step + 1).all(), "the memory held since step %d has changed" % step)
    print("METRIC lstm_error=%g" % max(errors))


if __name__ == "__main__":
    main()
