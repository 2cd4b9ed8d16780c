"""Imitations of Apex and of GPUs in plain torch, for paths that a CPU does not otherwise reach."""

import contextlib
import ctypes
import importlib.machinery
import sys
import types

import support
import torch
from torch import nn


def module(name, **contents):
    made = sys.modules[name] = types.ModuleType(name)
    vars(made).update(contents, __spec__=importlib.machinery.ModuleSpec(name, None), __path__=[])
    return made


def initialize(model, optimizer, opt_level, loss_scale):
    optimizer.full = opt_level != "O3"
    if opt_level == "O1":
        model.forward = torch.autocast("cpu", torch.float16)(model.forward)
    for part in model.modules() if opt_level > "O1" else ():
        kept = opt_level == "O2" and isinstance(part, nn.BatchNorm2d)
        part.to(torch.float32 if kept else torch.float16)
    return model, optimizer


def master_params(optimizer):
    for weight in optimizer.param_groups[0]["params"]:
        master = weight.detach().to(torch.float32 if optimizer.full else weight.dtype)
        master.grad = weight.grad.to(master.dtype)
        yield master


def fused_adam(weights, adam_w_mode, **settings):
    return (torch.optim.AdamW if adam_w_mode else torch.optim.Adam)(weights, **settings)


class FusedLayerNorm(nn.LayerNorm):
    """A class of its own, so that a fault in it leaves the reference alone."""


def apex():
    """Make an `apex` importable that has what the workloads call, and return it."""
    amp = module("apex.amp", initialize=initialize, master_params=master_params)
    amp.scale_loss = lambda loss, _optimizer: contextlib.nullcontext(loss)
    parallel = module("apex.parallel", DistributedDataParallel=nn.parallel.DistributedDataParallel)
    return module(
        "apex",
        amp=amp,
        parallel=parallel,
        optimizers=module("apex.optimizers", FusedAdam=fused_adam),
        normalization=module("apex.normalization", FusedLayerNorm=FusedLayerNorm),
    )


class PretendedGpu(str):
    """torch takes this for the name of the CPU, and a workload for a GPU."""

    type = "cuda"


GPU = PretendedGpu("cpu")


class DataParallel(nn.Module):
    """Runs two halves of the batch in turn, the second on weights packed as a replica's are."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, x):
        names, weights = zip(*self.model.convs.named_parameters("convs"), strict=True)
        packed = torch._utils._flatten_dense_tensors(weights)
        views = dict(
            zip(names, torch._utils._unflatten_dense_tensors(packed, weights), strict=True)
        )
        first, second = x.chunk(2)
        return torch.cat([self.model(first), self.replica(views, second)])

    def replica(self, views, x):
        return torch.func.functional_call(self.model, views, x)


def two_gpus():
    """Let one process take the CPU for two GPUs under DataParallel."""
    support.gpu_count = lambda: 2
    support.synchronize = lambda: None
    support.begin = lambda gpus_for_faithful: torch.device("cpu")
    torch.Tensor.cuda = nn.Module.cuda = lambda self: self
    nn.DataParallel = DataParallel


def driver(workload, has_context, status=0):
    """Run nccl-broadcast's ranks as on GPUs, whose driver answers has_context(rank, GPU)."""
    broadcast = workload.broadcast

    def as_on_a_gpu(rank, size, _device, provoke):
        def get_device(device, index):
            device._obj.value = index
            return status

        def get_state(device, _flags, active):
            active._obj.value = has_context(rank, device.value)
            return 0

        library = types.SimpleNamespace(
            cuDeviceGet=get_device, cuDevicePrimaryCtxGetState=get_state
        )
        ctypes.CDLL = lambda _name: library
        support.gpu_count = lambda: 2
        broadcast(rank, size, GPU, provoke)

    workload.broadcast = as_on_a_gpu
