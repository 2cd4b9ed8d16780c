"""The cluster of `.ci/slurm`. Slurm is real; its GPUs and nvidia-smi are stand-ins."""

import contextlib
import os
import subprocess

from driver import BARE, wait_until

SLURM = ("--executor=slurm", "--runtime=process")
ON_CPU = (*SLURM, *BARE, "--device=cpu")
# Like a login node, a host outside any job has no GPU.
SMI = """#!/bin/sh
[ -n "$SLURMD_NODENAME" ] || exit 0
driver=$(cat "$(dirname "$0")/driver-$SLURMD_NODENAME")
[ "$driver" != broken ] || { echo "Driver/library version mismatch"; exit 18; }
for n in 0 1; do
  case $1 in *compute_cap) echo "GPU-$SLURMD_NODENAME-$n, 9.0" ;;
  *) echo "$n, GPU-$SLURMD_NODENAME-$n, $driver, Fake 100" ;;
  esac
done
"""
# It notes that it has started, and ends only when it is let go. Told to stop, it claims success.
HELD = """
import pathlib, signal, sys, time
signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
marks, name = pathlib.Path(sys.argv[1]), sys.argv[2]
with (marks / "started").open("a") as started:
    print(name, file=started)
while not (marks / f"go-{name}").exists():
    time.sleep(0.05)
"""


class LoopbackSlurm:
    def __init__(self, folder, tm):
        self.tm = tm
        self.marks = tm.write("../marks/started", "").parent
        smi = tm.write("../bin/nvidia-smi", SMI)
        smi.chmod(0o755)
        self.env = {"SLURM_CONF": str(folder / "slurm.conf")}
        tm.env |= {**self.env, "PATH": f"{smi.parent}:{os.environ['PATH']}"}
        self.install("550.1", "n1", "n2")

    def __call__(self, *argv):
        env = {**os.environ, **self.env}
        return subprocess.run(argv, env=env, check=True, capture_output=True, text=True).stdout

    def install(self, driver, *nodes):
        for node in nodes:
            self.tm.write(f"../bin/driver-{node}", driver)

    def jobs(self, *options):
        return self("squeue", "--noheader", "--array", "--format=%i", *options).split()

    def submit(self, *options):
        """A job that is not torchmatrix's."""
        return self("sbatch", "--parsable", "--output=/dev/null", *options).strip()

    def reset(self):
        self("scancel", f"--user={os.getuid()}")
        for node in set(self("sinfo", "-Nh", "--states=down,drain", "--format=%N").split()):
            self("scontrol", "update", f"nodename={node}", "state=resume")
        wait_until(lambda: not self.jobs())

    def held(self, names):
        """The arguments of a run with one trial for each name, which waits for `let_go`."""
        self.tm.write("held.py", HELD)
        return "held.py", *ON_CPU, f"-aparam.name={names}", "--", self.marks, "{name}"

    def started(self):
        return sorted((self.marks / "started").read_text().split())

    def let_go(self, *names):
        for name in names:
            (self.marks / f"go-{name}").touch()

    @contextlib.contextmanager
    def running(self, *arguments):
        with self.tm.start("run", "--json", *arguments) as process:
            try:
                yield process
            finally:
                process.kill()
