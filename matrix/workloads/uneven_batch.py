"""A last batch that does not divide among the GPUs, in a model that folds voxels into the batch.

If the backward pass splits the gradient afresh instead of as the forward pass did, 36 samples on
8 GPUs give the first replica 121,500 rows where it produced 135,000.

    faithful  2 or more GPUs: DataParallel, with a last batch that their number does not divide
    reduced   1 GPU: 8 replicas imitated with chunk and cat
    cpu       the same, with a smaller full batch
"""

from typing import Any, Tuple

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


def reference(model: Any, x: Any) -> Tuple[Any, Any]:
    """Every sample's first row, and the gradient, worked out in float64 without autograd.

    One float32 pass over a million rows rounds too coarsely to be the judge.
    """
    weight, bias = (p.detach().cpu().double().reshape(-1) for p in model.parameters())
    first_rows, gradient = [], weight.new_zeros(2, CLASSES)
    for index, sample in enumerate(x.cpu().double()):
        voxels = sample.reshape(-1, 1)
        output = (voxels * weight + bias).clamp(min=0)
        first_rows.append(output[0].clone())
        slope = output.softmax(1)
        slope[:, index % CLASSES] -= 1
        slope *= output.sign()
        gradient += torch.cat([voxels, torch.ones_like(voxels)], 1).t() @ slope
    return torch.stack(first_rows), gradient.reshape(-1) / (len(x) * ROWS)


def check_batch(model: Any, count: int, device: Any) -> float:
    what = "batch of %d" % count
    x = torch.randn(count, 1, SIDE, SIDE, SIDE).to(device)
    # Each sample has a class of its own, so a gradient that reaches the wrong replica shows.
    target = (torch.arange(count) % CLASSES).repeat_interleave(ROWS).to(device)
    model.zero_grad()
    output = split_forward(model, x)
    rows = output.shape[0]
    support.check(rows == count * ROWS, "%s gave %d rows, not %d" % (what, rows, count * ROWS))
    nn.functional.cross_entropy(output, target).backward()
    support.synchronize()
    first_rows, gradient = reference(model, x)
    support.check_close(what + ": output", output[::ROWS], first_rows, 1e-4)
    actual = torch.cat([parameter.grad.reshape(-1) for parameter in model.parameters()])
    return support.check_close(what + ": gradient", actual, gradient, 1e-2)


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
