import pytest

from torchmatrix.execution.host import memory_limits


@pytest.mark.parametrize(
    ("own", "files", "limits"),
    [
        (
            "0::/slurm/job_7/step_0",
            {"slurm/job_7/step_0/memory.max": "max", "slurm/job_7/memory.max": "4096"},
            [4096],
        ),
        ("0::/", {"memory.max": "512"}, [512]),
        (
            "3:cpu:/other\n2:memory:/slurm/job_7",
            {"memory/slurm/job_7/memory.limit_in_bytes": "64", "other/memory.max": "1"},
            [64],
        ),
        ("2:memory:/docker/abc", {"memory/memory.limit_in_bytes": "128"}, [128]),
        ("0::/user", {}, []),
    ],
)
def test_the_memory_limit_is_that_of_our_own_cgroup_or_one_above(tmp_path, own, files, limits):
    for name, text in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert list(memory_limits(tmp_path / "own", tmp_path)) == limits
