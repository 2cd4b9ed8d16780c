"""A last batch that does not divide among the GPUs, in a model that folds voxels into the batch.

If the backward pass splits the gradient afresh instead of as the forward pass did, 36 samples on
8 GPUs give the first replica 121,500 rows where it produced 135,000.

    faithful  2 or more GPUs: DataParallel, with a last batch that their number does not divide
    reduced   1 GPU: 8 replicas imitated with chunk and cat
    cpu       the same, with a smaller full batch
"""

import copy
from typing import Any

import support
import torch
from torch import nn

SIDE, CLASSES, IMITATED = 30, 26, 8
ROWS = SIDE**3


class Net(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.conv = nn.Conv3d(1, CLASSES, 1)

    def forward(self, x: Any) -> Any:
        return torch.relu(self.conv(x).permute(0, 2, 3, 4, 1).reshape(-1, CLASSES))


def split_forward(model: Any, x: Any) -> Any:
    if support.gpu_count() > 1:
        return nn.DataParallel(model)(x)
    return torch.cat([model(part) for part in x.chunk(IMITATED)])


def gradient(model: Any, output: Any, target: Any) -> Any:
    model.zero_grad()
    nn.functional.cross_entropy(output, target).backward()
    support.synchronize()
    return torch.cat([parameter.grad.reshape(-1) for parameter in model.parameters()])


def check_batch(model: Any, count: int, device: Any) -> float:
    what = "batch of %d" % count
    x = torch.randn(count, 1, SIDE, SIDE, SIDE).to(device)
    # Each sample has a class of its own, so a gradient that reaches the wrong replica shows.
    target = (torch.arange(count * ROWS) // ROWS % CLASSES).to(device)
    output = split_forward(model, x)
    rows = output.shape[0]
    support.check(rows == count * ROWS, "%s gave %d rows, not %d" % (what, rows, count * ROWS))
    single = copy.deepcopy(model)
    whole = single(x)
    support.check_close(what + ": output", output[::101], whole[::101], 1e-4)
    actual, reference = gradient(model, output, target), gradient(single, whole, target)
    return support.check_close(what + ": gradient", actual, reference, 1e-3)


def main() -> None:
    device = support.begin(gpus_for_faithful=2)
    replicas = support.gpu_count() if support.gpu_count() > 1 else IMITATED
    full = 64 if device.type == "cuda" else replicas
    last = 36 if 36 % replicas else 35
    model = Net().to(device)
    errors = [check_batch(model, count, device) for count in (full, last, replicas - 1)]
    print("METRIC gradient_error=%g" % max(errors))


if __name__ == "__main__":
    main()
