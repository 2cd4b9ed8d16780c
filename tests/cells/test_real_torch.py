"""Real torch wheels in real cells. The releases are those of the default matrix."""

import shutil

import pytest
from driver import ROOT, log_of, processes_with

# Each fault is a way in which a stack could be broken, planted from outside the workload.
FAULTS = {
    "smoke": {
        "wrap(F, 'conv2d', lambda out: out * 1.001)": "convolution: output is off",
        "torch.optim.SGD.step = lambda self: None": "three SGD steps is off",
    },
    "fp16_gather": {
        "real = F.conv2d\nF.conv2d = lambda x, w, **k: real(x, w.flip(3) if w.data_ptr() % 16 else w, **k)": (  # noqa: E501
            "bytes off alignment: output is off"
        ),
    },
    "amp_ddp": {
        "torch.nn.parallel.DistributedDataParallel.forward = lambda self, x: self.module(x)": (
            "averaged gradient is off"
        ),
        "torch.autocast.__enter__ = torch.autocast.__exit__ = lambda *_: None": "computed in torch.float32",  # noqa: E501
    },
    "rnn_memory": {
        "wrap(torch.nn.LSTM, 'forward', lambda o: (o[0] * float('nan'),))": "LSTM output is off",
        "wrap(torch.nn.LSTM, 'forward', lambda o: (2 * o[0] - o[0].detach(),))": "gradient is off",
    },
    "uneven_batch": {
        "class Resplit(torch.autograd.Function):\n"
        "    forward = staticmethod(lambda ctx, *parts, cat=torch.cat: cat(parts))\n"
        "    backward = staticmethod(lambda ctx, rows: rows.chunk(8))\n"
        "real = torch.cat\n"
        "torch.cat = lambda t, *a: Resplit.apply(*t) if t[0].requires_grad else real(t, *a)": (
            "got [121500, 26] but expected shape compatible with [135000, 26]"
        ),
        "wrap(torch, 'cat', lambda out: out.roll(27000, 0) if out.requires_grad else out)": "output is off",  # noqa: E501
    },
    "nccl_broadcast": {
        "real = D.broadcast\nD.broadcast = lambda t, *a, **k: real(t.clone(), *a, **k)": (
            "rank 1 is off"
        ),
    },
}
PLANTER = """
import runpy, sys, torch, torch.distributed as D, torch.nn.functional as F
def wrap(owner, name, change):
    real = getattr(owner, name)
    setattr(owner, name, lambda *a, **k: change(real(*a, **k)))
{fault}
runpy.run_path("{workload}.py", run_name="__main__")
"""


def run_planted(tm, workload, fault, code):
    shutil.copytree(ROOT / "matrix/workloads", tm.folder, dirs_exist_ok=True)
    tm.write("planted.py", PLANTER.format(fault=fault, workload=workload))
    return tm.result("planted.py", "-atorch=1.12.1", code=code)


@pytest.mark.parametrize(
    ("workload", "fault", "root"),
    [
        pytest.param(workload, fault, root, id=f"{workload}-{number}")
        for workload, faults in FAULTS.items()
        for number, (fault, root) in enumerate(faults.items())
    ],
)
def test_each_workloads_checks_can_fail(tm, workload, fault, root):
    result = run_planted(tm, workload, fault, code=1)
    assert root in result["root"]
    assert "TIER cpu" in log_of(result)


# torch 1.12.1 asks the CPU itself whether oneDNN has bfloat16, so a cap on oneDNN's instructions
# does not stand for an older CPU: it leaves torch calling a kernel that is not there.
CPUS = {
    "adds-up-in-bfloat16": "torch.backends.mkldnn.enabled = False",
    "has-no-bfloat16-kernel": "import os\nos.environ['ONEDNN_MAX_CPU_ISA'] = 'AVX2'",
}


@pytest.mark.parametrize("cpu", CPUS)
def test_a_cpus_poor_bfloat16_is_not_taken_for_a_fault_of_alignment(tm, cpu):
    result = run_planted(tm, "fp16_gather", CPUS[cpu], code=0)
    assert (result["status"], result["metrics"]["convolution_error"] < 0.01) == ("pass", True)
    assert "weights are torch.float32" in log_of(result)


# What the Apex workloads call, in plain torch. Each fault changes one of its lines.
APEX = {
    "__init__": "",
    "optimizers": """
        import torch
        def FusedAdam(weights, adam_w_mode, **settings):
            return (torch.optim.AdamW if adam_w_mode else torch.optim.Adam)(weights, **settings)
    """,
    "normalization": """
        import torch
        FusedLayerNorm = lambda width: torch.nn.LayerNorm(width, eps=1e-5)
    """,
    "parallel": "from torch.nn.parallel import DistributedDataParallel",
    "amp": """
        import contextlib, torch
        def initialize(model, optimizer, opt_level, loss_scale):
            optimizer.full = opt_level != "O3"
            if opt_level == "O1":
                model.forward = torch.autocast("cpu", torch.float16)(model.forward)
            for part in model.modules() if opt_level > "O1" else ():
                kept = opt_level == "O2" and isinstance(part, torch.nn.BatchNorm2d)
                part.to(torch.float32 if kept else torch.float16)
            return model, optimizer
        @contextlib.contextmanager
        def scale_loss(loss, optimizer):
            yield loss
        def master_params(optimizer):
            for weight in optimizer.param_groups[0]["params"]:
                master = weight.detach().to(torch.float32 if optimizer.full else weight.dtype)
                master.grad = weight.grad.to(master.dtype)
                yield master
    """,
}


@pytest.mark.parametrize(
    ("workload", "right", "wrong", "said"),
    [
        ("apex_fused", "", "", "METRIC layer_norm_error"),
        ("apex_fused", "if adam_w_mode", "if True", "FusedAdam: the update is off"),
        ("apex_fused", "eps=1e-5", "eps=1e-2", "output is off"),
        ("apex_amp", "", "", "METRIC gradient_error_O3"),
        ("apex_amp", "yield loss", "yield loss * 2", "O0: averaged gradient is off"),
        ("apex_amp", '== "O1"', "is None", "O1: the convolution's output"),
    ],
)
@pytest.mark.acceptance
def test_the_apex_workloads_on_a_stand_in(tm, workload, right, wrong, said):
    shutil.copytree(ROOT / "matrix/workloads", tm.folder, dirs_exist_ok=True)
    for module, source in APEX.items():
        tm.write(f"apex/{module}.py", source.replace(right, wrong))
    result = tm.result(f"{workload}.py", "-atorch=2.6.0", "--", "--cpu", code=int(bool(wrong)))
    assert said in log_of(result)


def test_apex_amp_is_skipped_where_amp_is_gone(tm):
    shutil.copytree(ROOT / "matrix/workloads", tm.folder, dirs_exist_ok=True)
    tm.write("apex/__init__.py", "")
    result = tm.result("apex_amp.py", "-atorch=1.12.1", "--", "--cpu", code=1)
    assert (result["status"], "no apex.amp" in result["reason"]) == ("skipped", True)


@pytest.mark.acceptance
def test_torchrun_and_dataloader_workers(tm, runtime):
    tm.write(
        "my.py",
        """
        import torch, torch.distributed as dist
        if __name__ == "__main__":
            dist.init_process_group("gloo")
            total = sum(torch.utils.data.DataLoader(torch.arange(8.0), num_workers=2))
            dist.all_reduce(total)
            torch.optim.Adam([total.requires_grad_()])
            assert total.item() == 56
            dist.barrier()
            dist.destroy_process_group()
        """,
    )
    command = "torchrun --standalone --nproc-per-node 2 my.py"
    result = tm.result("--run", command, "-atorch=2.16.0", runtime, "--timeout=3m")
    assert result["loaded"] | {"python": None} == {
        "torch": "2.16.0",
        "python": None,
        "glibc": "2.28",
        "cuda": "13.2",
        "cudnn": "9.28.1",
        "nccl": "2.32.3",
    }


def test_a_gloo_deadlock_yields_both_ranks_stacks(tm, runtime):
    tm.write(
        "stuck.py",
        """
        import torch, torch.distributed as dist
        dist.init_process_group("gloo")
        if dist.get_rank() == 0:
            dist.barrier()
        else:
            dist.recv(torch.ones(1), 0)
        """,
    )
    command = "torchrun --standalone --nproc_per_node 2 stuck.py"
    result = tm.result("--run", command, "-atorch=1.12.1", runtime, "--timeout=20s", code=1)
    frames = {
        g["processes"][0]["rank"]: "\n".join(g["threads"][0]["frames"]) for g in result["stacks"]
    }
    assert ("barrier (" in frames["0"], "recv (" in frames["1"], "gloo::" in frames["1"]) == (
        True,
    ) * 3
    assert "rank 1 in recv (distributed_c10d.py" in result["reason"]
    assert "from <module> (stuck.py:5)" in result["reason"]
    assert not processes_with("stuck.py")


def test_old_torch_meets_the_real_glibc(tm, runtime):
    command = ("--run", "python -c 'import torch'")
    old, new = tm.results(*command, "-atorch=1.12.1", "-aglibc=2.17,2.41", runtime, code=1)
    assert (old["status"], old["loaded"]["cudnn"]) == ("pass", "7.6.5")
    assert (new["status"], new["kind"]) == ("fail", "executable-stack")
