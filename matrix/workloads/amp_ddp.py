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

# By the type that computes: the error allowed in the whole gradient, relative to its largest entry,
# and in each parameter's, relative to its own length. docs/workloads.md has the measured errors.
TOLERANCES = {
    "torch.float32": (5e-3, 1e-2),
    "torch.float16": (2e-2, 5e-2),
    "torch.bfloat16": (1e-1, 3e-1),
}


def block(inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1) -> List[Any]:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    norm = nn.BatchNorm2d(outputs)
    # With no bias, the next batch norm undoes this one's weight, whose gradient is then only noise.
    nn.init.uniform_(norm.bias, 0.25, 0.75)
    # Older releases have no bfloat16 backward pass for ReLU6 on the CPU.
    return [conv, norm, nn.ReLU6() if support.gpu_count() else nn.ReLU()]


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
    # Noise averages out over an image, so each gets a colour for the convolutions to learn from.
    x += torch.randn(count, 3, 1, 1, generator=random)
    x = x.pin_memory() if device.type == "cuda" else x
    return x.to(device, non_blocking=True), torch.randint(10, (count,), generator=random).to(device)


def loss_of(model: Any, mode: str, x: Any, target: Any) -> Any:
    if hasattr(torch, "autocast"):
        context = torch.autocast(x.device.type, enabled=mode == "autocast")
    else:
        context = torch.cuda.amp.autocast(enabled=mode == "autocast")
    with context:
        output = model(x)
    return nn.functional.cross_entropy(output.float(), target)


def flat(tensors: Any) -> Any:
    return torch.cat([tensor.detach().float().reshape(-1) for tensor in tensors])


def watch_first_convolution(model: Any) -> List[Any]:
    """Return a list to which each forward pass adds the type of that convolution's output."""
    computed: List[Any] = []
    model.body[0].register_forward_hook(lambda _module, _x, out: computed.append(out.dtype))
    return computed


def apply_by_hand(layer: Any, x: Any) -> Any:
    """Apply a layer without its convolution or batch norm kernel."""
    if isinstance(layer, nn.Conv2d):
        return support.convolve(x, layer.weight, layer.stride[0], depthwise=layer.groups > 1)
    if isinstance(layer, nn.BatchNorm2d):
        x = x - x.mean((0, 2, 3), keepdim=True)
        spread = ((x * x).mean((0, 2, 3), keepdim=True) + layer.eps).sqrt()
        return x * (layer.weight.view(1, -1, 1, 1) / spread) + layer.bias.view(1, -1, 1, 1)
    return layer(x)


def reference_model(size: int, device: Any) -> Any:
    """Return rank 0's model in float64, with the mean of every rank's first gradients."""
    torch.manual_seed(0)
    exact = Net().to(device).double()
    for rank in range(size):
        x, target = batch(0, rank, device)
        x = x.double() * exact.gain.view(1, 3, 1, 1)
        for layer in exact.body:
            x = apply_by_hand(layer, x)
        output = exact.head(x.mean(3).mean(2))
        (nn.functional.cross_entropy(output, target) / size).backward()
    return exact


def check_gradients(mode: str, masters: List[Any], exact: Any, computed: Any) -> float:
    """Compare the gradients with the reference's, and return the worst parameter's error."""
    of_whole, of_each = TOLERANCES[str(computed)]
    errors = []
    # One by one, since a large gradient would hide any error in a small one.
    for master, (name, parameter) in zip(masters, exact.named_parameters()):
        actual, reference = master.grad.cpu().double(), parameter.grad.cpu()
        error = float((actual - reference).norm() / reference.norm())
        what = "%s: the averaged gradient of %s" % (mode, name)
        support.check(error <= of_each, "%s is off by %.3g (tolerance %g)" % (what, error, of_each))
        errors.append(error)
    actual, reference = (flat(p.grad for p in each) for each in (masters, exact.parameters()))
    support.check_close(mode + ": the whole averaged gradient", actual, reference, of_whole)
    return max(errors)


def train(rank: int, size: int, device: Any, mode: str) -> None:
    exact = reference_model(size, device)
    # Each rank starts from its own weights, which DDP has to replace with those of rank 0.
    torch.manual_seed(rank)
    model = Net().to(device)
    if mode == "half":
        model.half()
        for module in model.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.float()
    computed = watch_first_convolution(model)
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
        reduced = computed[-1] != torch.float32
        support.check(reduced == (mode != "off"), "mode %s computed in %s" % (mode, computed[-1]))
        support.check(torch.isfinite(loss), "%s: the loss is %s" % (mode, loss.item()))
        scaler.scale(loss).backward()
        for master, parameter in zip(masters, model.parameters()):
            master.grad = parameter.grad.detach().float().clone()
        scaler.unscale_(optimizer)
        if step == 0:
            error = check_gradients(mode, masters, exact, computed[0])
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
