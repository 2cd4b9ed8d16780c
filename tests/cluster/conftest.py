import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest
from driver import ROOT, lacking
from loopback_slurm import LoopbackSlurm

PROGRAMS = ("munged", "slurmctld", "slurmd", "sbatch")


@pytest.fixture(scope="session")
def slurm_folder():
    """Each of pytest's workers has a cluster of its own."""
    if os.getuid() == 0:
        pytest.skip("needs an ordinary user: .ci/as-user pytest -m cluster")
    path = f"{os.environ['PATH']}:/usr/sbin"
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=path)]:
        lacking(f"Slurm: no {', '.join(missing)}")
    script = ROOT / ".ci/slurm"
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as folder:
        env = {**os.environ, "FAKE_GPUS": "1"}
        subprocess.run([script, "start", folder], env=env, check=True)
        try:
            yield Path(folder)
        finally:
            subprocess.run([script, "stop", folder], check=True)


@pytest.fixture
def slurm(slurm_folder, tm):
    """The cluster, which `tm` then uses."""
    cluster = LoopbackSlurm(slurm_folder, tm)
    yield cluster
    left = cluster.jobs()
    cluster.reset()
    assert not left, "jobs were left in the queue"
