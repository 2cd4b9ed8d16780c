"""Apex's amp, O0 to O3, under Apex's DistributedDataParallel.

The failure that this looks for passes at O0 and O1, and faults in the first convolution at O2.
Where `apex.amp` is gone it cannot test: torch's own AMP is another workload.

    faithful  2 GPUs over NCCL
    reduced   the same with one rank

Apex refuses CPU parameters. --cpu is for trying this script on a stand-in for Apex.
"""

import importlib.util
import sys
from typing import Any

import amp_ddp
import support
import torch
import torch.distributed as dist
from torch import nn

LEVELS = ("O0", "O1", "O2", "O3")


def check_types(level: str, model: Any, masters: Any, computed: Any) -> None:
    conv, norm = model.body[0], model.body[1]
    half, full = torch.float16, torch.float32
    for what, found, wanted in (
        ("the convolution's weights", conv.weight.dtype, half if level in ("O2", "O3") else full),
        ("the convolution's output", computed, full if level == "O0" else half),
        ("batch norm's weights", norm.weight.dtype, half if level == "O3" else full),
        *(("the master weights", m.dtype, half if level == "O3" else full) for m in masters),
    ):
        support.check(found == wanted, "%s: %s are %s, not %s" % (level, what, found, wanted))


def train(rank: int, size: int, device: Any, level: str) -> None:
    from apex import amp, parallel

    # Before amp.initialize, since O1 patches torch for the whole process.
    exact = amp_ddp.reference_model(size, device)
    torch.manual_seed(0)
    model = amp_ddp.Net().to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    # A fixed scale: a dynamic one skips the first steps, and with them the comparison below.
    scale = 1.0 if level == "O0" else 128.0
    model, optimizer = amp.initialize(model, optimizer, opt_level=level, loss_scale=scale)
    computed = amp_ddp.watch_first_convolution(model)
    ddp = parallel.DistributedDataParallel(model)
    start = amp_ddp.flat(model.parameters())
    for step in range(10 if device.type == "cuda" else 2):
        x, target = amp_ddp.batch(step, rank, device)
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(ddp(x).float(), target)
        support.check(torch.isfinite(loss), "%s: the loss is %s" % (level, loss.item()))
        with amp.scale_loss(loss, optimizer) as scaled:
            scaled.backward()
        if step == 0:
            masters = list(amp.master_params(optimizer))
            check_types(level, model, masters, computed[0])
            error = amp_ddp.check_gradients(level, masters, exact, computed[0])
        optimizer.step()
        if device.type == "cuda":
            torch.cuda.synchronize(device)
    final = amp_ddp.flat(model.parameters())
    support.check(not torch.equal(final, start), level + ": no step changed the weights")
    everyone = [torch.zeros_like(final) for _ in range(size)]
    dist.all_gather(everyone, final)
    support.check_close(level + ": weights across ranks", everyone[0], everyone[-1], 0)
    if rank == 0:
        print("METRIC gradient_error_%s=%g" % (level, error))


def main() -> None:
    support.need_apex()
    for module in ("apex.amp", "apex.parallel"):
        if not importlib.util.find_spec(module):
            support.cannot_test("this Apex has no %s, which was removed after tag 25.04" % module)
    if support.begin(gpus_for_faithful=2).type != "cuda" and "--cpu" not in sys.argv:
        support.cannot_test("apex.amp needs a GPU")
    for level in LEVELS:
        support.run_ranks(train, level)


if __name__ == "__main__":
    main()
