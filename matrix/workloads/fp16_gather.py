"""Half-precision weights at unaligned addresses, as DataParallel's replicas get them.

Replication packs parameters back to back, so one with an odd size pushes the rest off 16-byte
alignment, and a kernel that assumes alignment faults with "misaligned address".

    faithful  2 GPUs: a half model under DataParallel, against the same model slice by slice
    reduced   1 GPU: the packing by hand, since DataParallel skips it on one device
    cpu       the same packing, in the narrowest type that this CPU convolves accurately
"""

import copy
import itertools
from typing import Any, List, Tuple

import support
import torch
from torch import nn

UNALIGNED, ALIGNED = (3, 3, 64, 64), (3, 8, 64, 64)
TOLERANCES = {"torch.float16": 1e-2, "torch.bfloat16": 5e-2, "torch.float32": 1e-3}
PER_GPU, STEPS = 8, 20
# How a CPU says that it has no kernel for a type. The last is oneDNN's way.
NO_KERNEL = ("implemented", "support", "could not create a primitive descriptor")


class Net(nn.Module):  # type: ignore[misc]
    def __init__(self, widths: Tuple[int, ...], addresses: List[int]) -> None:
        super().__init__()
        self.addresses = addresses
        pairs = list(zip(widths, widths[1:]))
        self.convs = nn.ModuleList([nn.Conv2d(i, o, 3, padding=1, bias=False) for i, o in pairs])
        self.norms = nn.ModuleList([nn.BatchNorm2d(o) for _, o in pairs])
        self.head = nn.Linear(2 * widths[-1], 10)

    def forward(self, x: Any) -> Any:
        for conv, norm in zip(self.convs, self.norms):
            self.addresses.append(conv.weight.data_ptr())
            x = torch.relu(norm(conv(x)))
        x = nn.functional.max_pool2d(x, 2)
        return self.head(torch.cat([x, x * x], 1).mean(3).mean(2))


def layouts() -> List[Any]:
    """Functions that give a tensor or module in each memory format that this torch has."""
    last = [lambda x: x.to(memory_format=torch.channels_last)]
    return [lambda x: x] + (last if support.torch_release() >= (1, 5) else [])


def check_data_parallel(widths: Tuple[int, ...], dtype: Any, layout: Any, steps: int) -> bool:
    """Whether any replica had an unaligned weight."""
    gpus = support.gpu_count()
    addresses: List[int] = []
    model = layout(Net(widths, addresses).cuda())
    model.convs.to(dtype)
    model.head.to(dtype)
    single, parallel = copy.deepcopy(model), nn.DataParallel(model)
    what = "DataParallel, %s, widths %s" % (dtype, widths)
    for _ in range(steps):
        x = layout(torch.randn(PER_GPU * gpus, 3, 56, 56).cuda().to(dtype))
        model.zero_grad()
        output = parallel(x)
        output.float().pow(2).mean().backward()
        support.synchronize()
        # Batch norm takes its statistics from each replica's own slice.
        with torch.no_grad():
            reference = torch.cat([single(part) for part in x.chunk(gpus)])
        support.check_close(what, output, reference, 1e-2)
        finite = all(torch.isfinite(p.grad).all() for p in model.parameters())
        support.check(finite, what + ": a gradient is not finite")
    return any(address % 16 for address in addresses)


def sums_widely(dtype: Any) -> bool:
    """Without AVX-512, old releases add up in bfloat16 itself, which is off at any alignment."""
    ones = torch.ones(2, 512, 3, 3).to(dtype)
    return bool((nn.functional.conv2d(ones, ones).float() == 512 * 9).all())


def narrowest_type(device: Any) -> Any:
    for dtype in (torch.float16, getattr(torch, "bfloat16", torch.float32)):
        try:
            ones = torch.ones(1, 1, 3, 3).to(device, dtype).requires_grad_()
            nn.functional.conv2d(ones, ones, padding=1).sum().backward()
        except RuntimeError as error:
            if device.type != "cpu" or not any(w in str(error) for w in NO_KERNEL):
                raise
        else:
            if device.type != "cpu" or sums_widely(dtype):
                return dtype
    return torch.float32


def check_views(device: Any, dtype: Any, layout: Any) -> float:
    """Convolve with weights that are packed as replication packs them, or shifted by hand."""
    pairs = zip(UNALIGNED, UNALIGNED[1:])
    weights = [(torch.randn(o, i, 3, 3) / (3 * i**0.5)).to(device, dtype) for i, o in pairs]
    packed = torch._utils._flatten_dense_tensors(weights)
    views = list(torch._utils._unflatten_dense_tensors(packed, weights))
    if not any(view.data_ptr() % 16 for view in views):
        support.cannot_test("packing left every weight aligned, so the run would prove nothing")
    originals = list(weights)
    for shift in (1, 2, 4, 8):
        buffer = torch.cat([weights[1].new_zeros(shift), weights[1].reshape(-1)])
        views.append(buffer[shift:].view_as(weights[1]))
        originals.append(weights[1])
    errors = []
    for view, original in zip(views, originals):
        what = "%s weight %d bytes off alignment" % (dtype, view.data_ptr() % 16)
        support.check_close(what + ": contents", view, original, 0)
        x = layout(torch.randn(2, view.shape[1], 14, 14).to(device, dtype))
        errors.append(support.check_convolution(what, x, view, TOLERANCES[str(dtype)]))
    return max(errors)


def main() -> None:
    device = support.begin(gpus_for_faithful=2)
    dtype = narrowest_type(device)
    print("weights are", dtype)
    errors, unaligned = [], []
    benchmarks = (False, True) if support.gpu_count() else (False,)
    for benchmark, layout in itertools.product(benchmarks, layouts()):
        torch.backends.cudnn.benchmark = benchmark
        errors.append(check_views(device, dtype, layout))
        if support.gpu_count() > 1:
            # Controls first: after a fault, everything else in the process fails too.
            check_data_parallel(UNALIGNED, torch.float32, layout, 2)
            check_data_parallel(ALIGNED, torch.float16, layout, 2)
            unaligned.append(check_data_parallel(UNALIGNED, torch.float16, layout, STEPS))
    if unaligned and not any(unaligned):
        print("no replica had an unaligned weight, so only the views by hand were tested")
        print("TIER reduced")
    print("METRIC convolution_error=%g" % max(errors))


if __name__ == "__main__":
    main()
