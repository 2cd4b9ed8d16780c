"""Real torch wheels in real cells. The releases are those of the default matrix."""

import pytest
from driver import processes_with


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


@pytest.mark.acceptance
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
