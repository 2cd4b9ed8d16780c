"""Mixed precision under DistributedDataParallel, with torch's own AMP.

The failure that this looks for shows in one mode only: with half-precision weights, and so
half-precision collectives, the first convolution faults while the other modes train.

    faithful  2 GPUs over NCCL: "off", "autocast", and "half" weights with float32 masters
    reduced   the same with one rank
    cpu       2 Gloo ranks: "off", and "autocast" to bfloat16
"""

import copy
from typing import Any, List, Tuple

import support
import torch
import torch.distributed as dist
from torch import nn


def block(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> List[Any]:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    # Older releases have no bfloat16 backward pass for ReLU6 on the CPU.
    return [conv, nn.BatchNorm2d(outputs), nn.ReLU6() if support.gpu_count() else nn.ReLU()]


class Net(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        # An odd length, so that whatever is packed after it is unaligned.
        self.gain = nn.Parameter(torch.ones(3))
        layers = block(3, 32, 3, stride=2) + block(32, 32, 3, groups=32) + block(32, 16, 1)
        self.body = nn.Sequential(*layers)
        self.head = nn.Linear(16, 10)

    def forward(self, x: Any) -> Any:
        x = x.to(self.gain.dtype) * self.gain.view(1, 3, 1, 1)
        return self.head(self.body(x).mean(3).mean(2))


def batch(step: int, rank: int, device: Any) -> Tuple[Any, Any]:
    random = torch.Generator().manual_seed(100 * step + rank)
    count, size = (16, 224) if device.type == "cuda" else (8, 32)
    x = torch.randn(count, 3, size, size, generator=random)
    x = x.pin_memory() if device.type == "cuda" else x
    return x.to(device, non_blocking=True), torch.randint(10, (count,), generator=random).to(device)


def loss_of(model: Any, mode: str, x: Any, target: Any) -> Any:
    if hasattr(torch, "autocast"):
        context = torch.autocast(x.device.type, enabled=mode == "autocast")
    else:
        context = torch.cuda.amp.autocast(enabled=mode == "autocast")
    with context:
        output = model(x)
    reduced = output.dtype != torch.float32
    support.check(reduced == (mode != "off"), "mode %s computed in %s" % (mode, output.dtype))
    return nn.functional.cross_entropy(output.float(), target)


def flat(tensors: Any) -> Any:
    return torch.cat([tensor.detach().float().reshape(-1) for tensor in tensors])


def reference_gradient(exact: Any, size: int, device: Any) -> Any:
    """In float32 with no collective: the mean of what each rank's first batch gives."""
    for rank in range(size):
        (loss_of(exact, "off", *batch(0, rank, device)) / size).backward()
    return flat(parameter.grad for parameter in exact.parameters())


def train(rank: int, size: int, device: Any, mode: str) -> None:
    torch.manual_seed(0)
    exact = Net().to(device)
    # Each rank starts from its own weights, which DDP has to replace with those of rank 0.
    torch.manual_seed(rank)
    model = Net().to(device)
    if mode == "half":
        model.half()
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.float()
    on_gpu = device.type == "cuda"
    ddp = nn.parallel.DistributedDataParallel(model, device_ids=[rank] if on_gpu else None)
    start = flat(model.parameters())
    support.check_close(mode + ": broadcast weights", start, flat(exact.parameters()), 1e-3)
    masters = [copy.deepcopy(p.detach()).float().requires_grad_() for p in model.parameters()]
    optimizer = torch.optim.SGD(masters, lr=0.1)
    scaling = {"init_scale": 256.0, "enabled": on_gpu and mode != "off"}
    modern = support.torch_release() >= (2, 3)
    scaler = (torch.amp if modern else torch.cuda.amp).GradScaler(**scaling)
    for step in range(10 if on_gpu else 3):
        model.zero_grad()
        loss = loss_of(ddp, mode, *batch(step, rank, device))
        support.check(torch.isfinite(loss), "%s: the loss is %s" % (mode, loss.item()))
        scaler.scale(loss).backward()
        for master, parameter in zip(masters, model.parameters()):
            master.grad = parameter.grad.detach().float().clone()
        scaler.unscale_(optimizer)
        if step == 0:
            gradient = flat(master.grad for master in masters)
            reference = reference_gradient(exact, size, device)
            tolerance = 1e-3 if mode == "off" else 5e-2
            error = support.check_close(
                mode + ": averaged gradient", gradient, reference, tolerance
            )
        scaler.step(optimizer)
        scaler.update()
        with torch.no_grad():
            for master, parameter in zip(masters, model.parameters()):
                parameter.copy_(master)
        if on_gpu:
            torch.cuda.synchronize(device)
    final = flat(model.parameters())
    support.check(not torch.equal(final, start), mode + ": no step changed the weights")
    everyone = [torch.zeros_like(final) for _ in range(size)]
    dist.all_gather(everyone, final)
    support.check_close(mode + ": weights across ranks", everyone[0], everyone[-1], 0)
    if rank == 0:
        print("METRIC gradient_error_%s=%g" % (mode, error))


def main() -> None:
    on_gpu = support.begin(gpus_for_faithful=2).type == "cuda"
    if support.torch_release() < ((1, 6) if on_gpu else (1, 10)):
        support.cannot_test("this torch has no AMP of its own for this device")
    for mode in ("off", "autocast", "half") if on_gpu else ("off", "autocast"):
        support.run_ranks(train, mode)


if __name__ == "__main__":
    main()
