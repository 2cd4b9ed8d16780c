"""Does this stack work at all? A product, a convolution, an optimizer and NumPy, each checked."""

import importlib.util
from typing import Any

import support
import torch


def check_product(device: Any) -> None:
    a, b = torch.randn(24, 40), torch.randn(40, 16)
    rows, columns = a.tolist(), b.t().tolist()
    exact = [[sum(map(float.__mul__, row, column)) for column in columns] for row in rows]
    product = a.to(device) @ b.to(device)
    support.check_close("matrix product", product, torch.tensor(exact), 1e-5)


def check_optimizer(device: Any) -> None:
    """The gradient of w squared is 2w, so each step at a rate of 0.1 leaves 0.8 of w."""
    start = torch.tensor([1.0, -2.0, 3.0])
    weight = start.clone().to(device).requires_grad_()
    optimizer = torch.optim.SGD([weight], lr=0.1)
    for _ in range(3):
        optimizer.zero_grad()
        (weight * weight).sum().backward()
        optimizer.step()
    support.check_close("three SGD steps", weight, start * 0.8**3, 1e-5)


def check_numpy(device: Any) -> None:
    """A torch that was built for another NumPy imports with a warning, and fails only here."""
    import numpy

    doubled = (torch.from_numpy(numpy.arange(3.0)).to(device) * 2).cpu().numpy()
    support.check(doubled.tolist() == [0.0, 2.0, 4.0], "NumPy round trip gave %s" % doubled)


def main() -> None:
    device = support.begin(gpus_for_faithful=1)
    if torch.version.cuda:
        # Raises if the cuDNN that was loaded does not suit this torch, even with no GPU.
        print("cuDNN", torch.backends.cudnn.version())
    check_product(device)
    x, weight = torch.randn(2, 4, 12, 12).to(device), torch.randn(8, 4, 3, 3).to(device)
    error = support.check_convolution("convolution", x, weight, 1e-4)
    check_optimizer(device)
    if importlib.util.find_spec("numpy"):
        check_numpy(device)
    print("METRIC convolution_error=%g" % error)


if __name__ == "__main__":
    main()
