"""Ways in which a stack could be broken, each planted from outside the workload that must notice.

A planting names what the workload has to say, as a regular expression. Those with exit code 0 show
that a stand-in passes until a fault is planted in it.
"""

import collections
import functools
import os
import sys
import time
import types

import stand_ins
import support
import torch
import torch.distributed as dist
from torch import nn
from torch.nn import functional

Planting = collections.namedtuple("Planting", "name workload plant said code")
PLANTINGS = []
ARGUMENTS = {
    "rnn_memory": ["--steps=2", "--hold=1"],
    "apex_amp": ["--cpu"],
    "apex_fused": ["--cpu"],
    "nccl_bandwidth": ["--mebibytes=1", "--rounds=1"],
    "throughput": ["--rounds=1"],
}
NAN = float("nan")
DDP = nn.parallel.DistributedDataParallel
PACKING = torch._utils


def planted(workload, said, code=1, **arguments):
    """Register a function that is given the workload's module before its `main` runs."""

    def register(plant):
        name = " ".join([f"{workload}.{plant.__name__}", *map(str, arguments.values())])
        bound = functools.partial(plant, **arguments)
        PLANTINGS.append(Planting(name, workload, bound, said, code))
        return plant

    return register


def wrap(owner, name, change):
    """Pass what a function returns through `change`."""
    real = getattr(owner, name)
    setattr(owner, name, lambda *args, **keywords: change(real(*args, **keywords)))


def replace(owner, name):
    """Put the decorated function in another's place. Its first argument is the original."""
    real = getattr(owner, name)
    return lambda new: setattr(owner, name, lambda *args, **keywords: new(real, *args, **keywords))


def with_gradient(tensor, change):
    """Return the same values at the same address, with their gradient passed through `change`."""
    view = tensor.view_as(tensor)
    if view.requires_grad:
        view.register_hook(change)
    return view


def scale_convolution_gradient(of, factor, when=lambda x, weight: True):
    @replace(functional, "conv2d")
    def conv2d(real, x, weight, *rest, **keywords):
        tensors = {"input": x, "weight": weight}
        if when(x, weight):
            tensors[of] = with_gradient(tensors[of], lambda gradient: gradient * factor)
        return real(*tensors.values(), *rest, **keywords)


@planted("smoke", "matrix product is off")
def product_in_bfloat16(_):
    wrap(torch.Tensor, "__matmul__", lambda product: product.bfloat16().float())


@planted("smoke", r"matrix product has shape \(1, 16\)")
def product_that_would_broadcast(_):
    wrap(torch.Tensor, "__matmul__", lambda product: product[:1])


@planted("smoke", "the reference for matrix product is all zeros")
def random_numbers_are_zero(_):
    torch.randn = torch.zeros


@planted("smoke", "convolution: output is off by 0.001", factor=1.001)
@planted("smoke", "convolution: output is off by nan", factor=NAN)
def wrong_convolution(_, factor):
    wrap(functional, "conv2d", lambda output: output * factor)


@planted("smoke", "convolution: input gradient is off", of="input")
@planted("smoke", "convolution: weight gradient is off", of="weight")
def wrong_convolution_gradient(_, of):
    scale_convolution_gradient(of, 1.001)


@planted("smoke", "three SGD steps is off", method="step")
@planted("smoke", "three SGD steps is off", method="zero_grad")
@planted("amp_ddp", "off: no step changed the weights", method="step")
def idle_optimizer(_, method):
    setattr(torch.optim.SGD, method, lambda *_, **__: None)


@planted("smoke", "NumPy round trip gave")
def misread_array(_):
    wrap(torch, "from_numpy", lambda tensor: tensor.flip(0))


@planted("fp16_gather", "bytes off alignment: contents is off")
def unpacking_is_one_element_off(_):
    @replace(PACKING, "_unflatten_dense_tensors")
    def unpack(real, packed, like):
        return real(packed.roll(1), like)


@planted("fp16_gather", "packing left every weight aligned", code=support.CANNOT_TEST)
def packing_that_aligns(_):
    PACKING._unflatten_dense_tensors = lambda _packed, like: like


@planted("fp16_gather", "[1-9] bytes off alignment: output is off")
def misread_unaligned_weight(_):
    @replace(functional, "conv2d")
    def conv2d(real, x, weight, **keywords):
        return real(x, weight.flip(3) if weight.data_ptr() % 16 else weight, **keywords)


@planted("fp16_gather", "8 bytes off alignment: input gradient is off", of="input")
@planted("fp16_gather", "8 bytes off alignment: weight gradient is off", of="weight")
def lost_gradient_at_one_alignment(_, of):
    scale_convolution_gradient(of, 0, lambda _x, weight: weight.data_ptr() % 16 == 8)


@planted("fp16_gather", r"weights are \S+\nMETRIC convolution_error", code=0)
def stand_in_data_parallel(workload):
    stand_ins.two_gpus()
    workload.STEPS = workload.PER_GPU = 1
    # The weights that are packed by hand have plantings of their own.
    workload.check_views = lambda *_: 0.0
    wrap(torch, "randn", lambda images: images[:, :, :8, :8].contiguous())
    wrap(workload, "layouts", lambda layouts: layouts[:1])


@planted("fp16_gather", "no replica had an unaligned weight.*\nTIER reduced", code=0)
def stand_in_replicas_that_are_aligned(workload):
    stand_in_data_parallel(workload)
    PACKING._unflatten_dense_tensors = lambda _packed, like: like


def spoil_half_replica(workload, change):
    stand_in_data_parallel(workload)

    @replace(stand_ins.DataParallel, "replica")
    def replica(real, self, views, x):
        for name, view in views.items():
            if view.dtype == torch.float16 and view.data_ptr() % 16:
                views[name] = change(view)
        return real(self, views, x)


@planted("fp16_gather", r"DataParallel, torch.float16, widths \(3, 3, 64, 64\) is off")
def stand_in_replica_misreads_weights(workload):
    spoil_half_replica(workload, lambda view: view.flip(3))


@planted("fp16_gather", r"float16, widths \(3, 3, 64, 64\): a gradient is not finite")
def stand_in_replica_gives_nan(workload):
    spoil_half_replica(workload, lambda view: with_gradient(view, lambda slope: slope * NAN))


@planted("fp16_gather", r"float32, widths \(3, 3, 64, 64\) is off", dtype=torch.float32)
@planted("fp16_gather", r"float16, widths \(3, 8, 64, 64\) is off", dtype=torch.float16)
def stand_in_replica_is_wrong_at_any_alignment(workload, dtype):
    """A control has to fail first, so that alignment is not blamed."""
    stand_in_data_parallel(workload)
    wrap(stand_ins.DataParallel, "replica", lambda out: -out if out.dtype == dtype else out)


def only_mode(mode):
    """Go straight to one mode or level, even one that the workload keeps for GPUs."""
    real = support.run_ranks

    def run_once(body, _mode):
        real(body, mode)
        sys.exit()

    support.run_ranks = run_once


@planted("amp_ddp", "off: broadcast weights is off")
def no_initial_broadcast(_):
    dist._broadcast_coalesced = lambda *_: None


@planted("amp_ddp", "off: the averaged gradient of gain is off")
def no_averaging(_):
    DDP.forward = lambda self, x: self.module(x)


@planted("amp_ddp", "mode autocast computed in torch.float32")
def autocast_passes_over_convolutions(_):
    only_mode("autocast")

    @replace(functional, "conv2d")
    def conv2d(real, *arguments):
        with torch.autocast("cpu", enabled=False):
            return real(*arguments)


@planted("amp_ddp", "mode off computed in torch.bfloat16")
def autocast_is_always_on(_):
    replace(torch, "autocast")(lambda real, device, enabled: real(device))


@planted("amp_ddp", "off: the loss is nan")
def loss_is_nan(_):
    wrap(DDP, "forward", lambda output: output * NAN)


@planted("amp_ddp", "off: the averaged gradient of body.0.w", mode="off", factor=1.02)
@planted("amp_ddp", "autocast: the averaged gradient of body.0.w", mode="autocast", factor=0)
@planted("amp_ddp", "autocast: the averaged gradient of body.0.w", mode="autocast", factor=-1)
@planted("amp_ddp", "autocast: the averaged gradient of body.0.w", mode="autocast", factor=0.5)
@planted("amp_ddp", "autocast: the averaged gradient of body.0.w", mode="autocast", factor=NAN)
def wrong_weight_gradients(_, mode, factor):
    """The kernel is wrong in every type, so a reference that used it would agree."""
    only_mode(mode)
    scale_convolution_gradient("weight", factor)


@planted("amp_ddp", "autocast: the averaged gradient of body.3.weight", shape=(32, 1, 3, 3))
@planted("amp_ddp", "autocast: the averaged gradient of body.6.weight", shape=(16, 32, 1, 1))
def one_convolution_loses_its_gradient(_, shape):
    only_mode("autocast")
    scale_convolution_gradient("weight", 0, lambda _x, weight: weight.shape == shape)


@planted("amp_ddp", "autocast: the averaged gradient of body.1.weight is off")
def batch_norm_loses_its_gradient(_):
    only_mode("autocast")

    @replace(functional, "batch_norm")
    def batch_norm(real, x, mean, variance, weight, *rest):
        return real(x, mean, variance, with_gradient(weight, torch.zeros_like), *rest)


@planted("amp_ddp", "autocast: the whole averaged gradient is off")
def every_gradient_is_a_little_large(_):
    only_mode("autocast")
    wrap(DDP, "forward", lambda output: with_gradient(output, lambda slope: slope * 1.15))


@planted("amp_ddp", "off: weights across ranks is off")
def ranks_drift_apart(_):
    @replace(torch.optim, "SGD")
    def sgd(real, weights, lr):
        return real(weights, lr=lr * (1 + dist.get_rank() / 1000))


@planted("amp_ddp", "METRIC gradient_error_half", code=0)
def stand_in_half_mode(_):
    """The mode that a GPU adds runs on the CPU's float16, with the loss scaled."""
    only_mode("half")
    replace(torch.amp, "GradScaler")(lambda real, init_scale, enabled: real("cpu", init_scale))


@planted("amp_ddp", "half: the averaged gradient of body.0.weight is off", factor=0)
@planted("amp_ddp", "half: the averaged gradient of body.0.weight is off", factor=-1)
def stand_in_half_weight_gradients(workload, factor):
    stand_in_half_mode(workload)
    scale_convolution_gradient("weight", factor)


@planted("amp_ddp", "half: the averaged gradient of gain is off by 25")
def stand_in_scale_stays_in_gradients(workload):
    torch.amp.GradScaler.unscale_ = lambda *_: None
    stand_in_half_mode(workload)


@planted("rnn_memory", "LSTM output is off", sample=0)
@planted("rnn_memory", "LSTM output is off", sample=31)
def one_sample_is_wrong(_, sample):
    factors = torch.ones(32, 1)
    factors[sample] = 1.01
    wrap(nn.LSTM, "forward", lambda result: (result[0] * factors,))


@planted("rnn_memory", "LSTM input gradient is off")
def wrong_lstm_gradient(_):
    wrap(nn.LSTM, "forward", lambda result: (with_gradient(result[0], lambda g: g * 1.01),))


@planted("rnn_memory", "the memory held since step 0 has changed")
def held_page_is_given_back(_):
    """A page that was freed by mistake reads as zeros."""
    blocks = []
    wrap(torch, "full", lambda block: blocks.append(block) or block)
    support.synchronize = lambda: blocks[0][1024:2048].zero_()


@planted("rnn_memory", "cuDNN would not be used")
def stand_in_gpu_without_cudnn(_):
    support.begin = lambda gpus_for_faithful: stand_ins.GPU


def gather(forward=torch.cat, backward=torch.split):
    """Replace the `cat` that joins the replicas' rows, and the split that undoes it."""

    class Gather(torch.autograd.Function):
        @staticmethod
        def forward(context, *parts):
            context.sizes = [len(part) for part in parts]
            return forward(parts)

        @staticmethod
        def backward(context, rows):
            return tuple(backward(rows, context.sizes))

    @replace(torch, "cat")
    def cat(real, parts, *rest):
        return Gather.apply(*parts) if parts[0].requires_grad else real(parts, *rest)


@planted("uneven_batch", r"got \[121500, 26\] but expected shape compatible with \[135000, 26\]")
def gradient_is_split_evenly(_):
    gather(backward=lambda rows, _sizes: rows.chunk(8))


@planted("uneven_batch", "batch of 36 gave 945000 rows, not 972000")
def short_replica_is_left_out(_):
    cat = torch.cat
    gather(forward=lambda parts: cat([part for part in parts if len(part) == len(parts[0])]))


@planted("uneven_batch", "batch of 8: output is off")
def replicas_are_gathered_out_of_order(_):
    cat = torch.cat
    gather(forward=lambda parts: cat(parts[::-1]))


@planted("uneven_batch", "batch of 8: gradient is off", samples=8)
@planted("uneven_batch", "batch of 36: gradient is off", samples=36)
def two_replicas_get_each_others_gradient(workload, samples):
    def split(rows, sizes):
        first, second, *rest = rows.split(sizes)
        swap = len(rows) == samples * workload.ROWS
        return (second, first, *rest) if swap else (first, second, *rest)

    gather(backward=split)


@planted("uneven_batch", "batch of 36: gradient is off")
def short_replica_gets_no_gradient(_):
    gather(backward=lambda rows, sizes: [p * (len(p) == sizes[0]) for p in rows.split(sizes)])


@planted("uneven_batch", "batch of 8: gradient is off")
def weight_gradient_is_lost(_):
    @replace(functional, "conv3d")
    def conv3d(real, x, weight, *rest):
        return real(x, with_gradient(weight, torch.zeros_like), *rest)


@planted("nccl_broadcast", "the warm-up counted 1 ranks")
def idle_all_reduce(_):
    dist.all_reduce = lambda _tensor: None


def callbacks(then):
    """Have then(work, callback) take the place of attaching a callback to a broadcast."""

    def imitate(work):
        future = types.SimpleNamespace(then=lambda callback: then(work, callback) or work)
        return types.SimpleNamespace(get_future=lambda: future, wait=work.wait)

    wrap(dist, "broadcast", imitate)


@planted("nccl_broadcast", "the callback ran 0 times", times=0)
@planted("nccl_broadcast", "the callback ran 2 times", times=2)
def miscounted_callback(_, times):
    def then(work, callback):
        work.wait()
        for _ in range(times):
            callback(None)

    callbacks(then)


@planted("nccl_broadcast", "what the callback saw on rank 1 is off")
def callback_does_not_wait(workload):
    """The receiver is a little slow, so only a sender that holds back lets this show."""
    # The sender is ended when the receiver fails, so a long wait costs nothing and leaves no race.
    workload.HEAD_START_SECONDS *= 300

    def then(_work, callback):
        time.sleep(0.05)
        callback(None)
        return types.SimpleNamespace(wait=lambda: None)

    callbacks(then)


@planted("nccl_broadcast", "the broadcast on rank 1 is off")
def nothing_arrives_on_a_release_without_futures(_):
    support.torch_release = lambda: (1, 4)
    replace(dist, "broadcast")(lambda real, values, *a, **k: real(values.clone(), *a, **k))


@planted("nccl_broadcast", r"rank \d ended with -9")
def rank_dies_in_teardown(_):
    dist.destroy_process_group = lambda: os.kill(os.getpid(), 9)


@planted("nccl_broadcast", "TIER cpu", code=0)
def stand_in_driver(workload):
    stand_ins.driver(workload, lambda rank, gpu: gpu == rank)


@planted("nccl_broadcast", r"rank 0 has contexts on GPUs \[0, 1\]")
def stand_in_stray_context(workload):
    stand_ins.driver(workload, lambda rank, gpu: gpu >= rank)


@planted("nccl_broadcast", "the driver could not say whether GPU 0 has a context")
def stand_in_driver_fails(workload):
    stand_ins.driver(workload, lambda rank, gpu: gpu == rank, status=3)


@planted("nccl_broadcast", "finished: False", code=0)
def rank_never_joins(workload):
    def stuck(rank, _size, _device):
        dist.recv(torch.ones(1), 1 - rank)

    workload.main = lambda: print("finished:", support.run_ranks(stuck, deadline=0.2))


@planted("apex_amp", "there is no Apex in this cell", code=support.CANNOT_TEST)
@planted("apex_fused", "there is no Apex in this cell", code=support.CANNOT_TEST)
def no_apex(_):
    """The cell has none, so there is nothing to plant."""


@planted("apex_amp", "apex.amp needs a GPU", code=support.CANNOT_TEST)
@planted("apex_fused", "fused kernels need a GPU", code=support.CANNOT_TEST)
def stand_in_without_the_flag(_):
    stand_ins.apex()
    sys.argv.remove("--cpu")


@planted("apex_amp", "METRIC gradient_error_O3", code=0)
@planted("apex_fused", "METRIC layer_norm_error", code=0)
def stand_in_apex(_):
    stand_ins.apex()


@planted("apex_amp", "O1: the convolution's output are torch.float32", asked="O1", given="O0")
@planted("apex_amp", "O2: the convolution's weights are torch.float32", asked="O2", given="O1")
@planted("apex_amp", "O2: batch norm's weights are torch.float16", asked="O2", given="O3")
def stand_in_mistakes_the_level(_, asked, given):
    only_mode(asked)

    @replace(stand_ins.apex().amp, "initialize")
    def initialize(real, model, optimizer, opt_level, loss_scale):
        return real(model, optimizer, given, loss_scale)


@planted("apex_amp", "O2: the master weights are torch.float16")
def stand_in_has_no_masters(_):
    only_mode("O2")
    stand_ins.apex().amp.master_params = lambda optimizer: optimizer.param_groups[0]["params"]


@planted("apex_amp", "O0: the loss is nan", fault="loss_is_nan")
@planted("apex_amp", "O0: the averaged gradient of gain is off", fault="no_averaging")
@planted("apex_amp", "O0: weights across ranks is off", fault="ranks_drift_apart")
def stand_in_with_a_fault_of_torch(workload, fault):
    stand_ins.apex()
    globals()[fault](workload)


@planted("apex_amp", "O0: no step changed the weights")
def stand_in_skips_every_step(workload):
    stand_ins.apex()
    idle_optimizer(workload, "step")


@planted("apex_amp", "O1: the averaged gradient of body.0.weight is off", level="O1", factor=0)
@planted("apex_amp", "O2: the averaged gradient of body.0.weight is off", level="O2", factor=0)
@planted("apex_amp", "O2: the averaged gradient of body.0.weight is off", level="O2", factor=-1)
@planted("apex_amp", "O3: the averaged gradient of body.0.weight is off", level="O3", factor=-1)
def stand_in_weight_gradients(workload, level, factor):
    stand_ins.apex()
    wrong_weight_gradients(workload, level, factor)


@planted("apex_fused", "FusedAdam: the update is off", setting="adam_w_mode", value=True)
@planted("apex_fused", "FusedAdam: the update is off", setting="adam_w_mode", value=False)
@planted("apex_fused", "FusedAdam: the update is off", setting="betas", value=(0.9, 0.999))
@planted("apex_fused", "FusedAdam: the update is off", setting="eps", value=1e-8)
@planted("apex_fused", "FusedAdam: the update is off", setting="weight_decay", value=0)
def stand_in_adam_ignores(_, setting, value):
    @replace(stand_ins.apex().optimizers, "FusedAdam")
    def fused_adam(real, weights, **settings):
        return real(weights, **{**settings, setting: value})


@planted("apex_fused", "FusedAdam: the update is off")
def stand_in_adam_misses_the_last_element(_):
    def spoil(optimizer):
        longest = optimizer.param_groups[0]["params"][-1].detach()
        last = longest[-1].item()
        wrap(optimizer, "step", lambda _: longest[-1].fill_(last))
        return optimizer

    wrap(stand_ins.apex().optimizers, "FusedAdam", spoil)


@planted("apex_fused", "FusedLayerNorm in torch.float32: output is off")
def stand_in_norm_has_another_epsilon(_):
    norm = stand_ins.FusedLayerNorm
    stand_ins.apex().normalization.FusedLayerNorm = lambda width: norm(width, eps=1e-3)


@planted("apex_fused", "float32: input gradient is off", of="input", dtype=torch.float32)
@planted("apex_fused", "float32: weight gradient is off", of="weight", dtype=torch.float32)
@planted("apex_fused", "float32: bias gradient is off", of="bias", dtype=torch.float32)
@planted("apex_fused", "float16: input gradient is off", of="input", dtype=torch.float16)
def stand_in_norm_gradient(_, of, dtype):
    stand_ins.apex()
    support.begin = lambda gpus_for_faithful: stand_ins.GPU

    def forward(self, x):
        tensors = {"input": x, "weight": self.weight, "bias": self.bias}
        if x.dtype == dtype:
            tensors[of] = with_gradient(tensors[of], lambda gradient: gradient * 1.05)
        return functional.layer_norm(normalized_shape=self.normalized_shape, **tensors)

    stand_ins.FusedLayerNorm.forward = forward


@planted("nccl_bandwidth", "the sum on rank . is not 3")
def last_value_is_not_reduced(_):
    replace(dist, "all_reduce")(lambda real, values, **keywords: real(values[:-1], **keywords))


@planted("throughput", "the matrix product is off", name="__matmul__")
@planted("throughput", "the convolution is off", name="conv2d")
def fast_and_wrong(_, name):
    def lose_precision(result):
        return result.bfloat16().float() if result.dtype == torch.float32 else result

    wrap(torch.Tensor if name == "__matmul__" else functional, name, lose_precision)


@planted("throughput", "attention is off")
def attention_without_its_scale(workload):
    def attend(query, key, value):
        return workload.attend_by_hand(query * 8, key, value)

    functional.scaled_dot_product_attention = attend


@planted("torch_compile", "was not compiled", fault="eager")
@planted("torch_compile", "the compiled output is off", fault="output")
@planted("torch_compile", "the compiled gradient of first.weight is off", fault="gradient")
def stand_in_compiler(_, fault):
    def compile_model(model, **_):
        model.is_compiling = lambda: fault != "eager"
        if fault == "output":
            model.norm.eps = 0.1
        model.first.weight.register_hook(lambda gradient: gradient * (fault != "gradient"))
        return model

    torch.compile = compile_model


@planted("nccl_broadcast", "exclusive-process mode", code=0, said_by_cuda="busy or unavailable")
@planted("nccl_broadcast", "illegal memory access", said_by_cuda="illegal memory access")
def stand_in_peer_refuses_a_stream(workload, said_by_cuda):
    def refuse(device):
        raise RuntimeError("CUDA error: CUDA-capable device(s) is/are " + said_by_cuda)

    torch.cuda.Stream, workload.main = refuse, workload.open_stream_on_peer
