"""Submit jobs to Slurm through submitit."""

import os
import re
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path

from torchmatrix.execution.executors.slurm import tools, worker
from torchmatrix.execution.executors.slurm.needs import Needs
from torchmatrix.execution.executors.slurm.orders import Order
from torchmatrix.execution.executors.slurm.spool import Spool
from torchmatrix.store import privacy
from torchmatrix.util.errors import JobLost, JobRefused, UsageError
from torchmatrix.util.text import one_line

_PASSING = re.compile(r"timed out|temporarily|Unable to contact|Zero Bytes|try again", re.I)


def check_folder(cache: Path) -> None:
    """Refuse a cache whose path Slurm would misread, as it takes a log's path for a pattern."""
    if re.search(r"[%\\]", str(cache)) or not str(cache).isprintable():
        raise UsageError(
            f"Slurm cannot write logs in {str(cache)!r}, for the characters in its path",
            "choose another cache with TORCHMATRIX_CACHE",
        )


def submit(spool: Spool, needs: Needs, orders: Sequence[Order]) -> list[str]:
    """Submit the orders as one job array, and return the id of each order's job."""
    import submitit
    from submitit.core.utils import FailedJobError, FailedSubmissionError

    class Executor(submitit.SlurmExecutor):
        def _make_submission_command(self, submission_file_path: Path) -> list[str]:
            # submitit offers no way to set the environment of sbatch.
            unset = (f"--unset={name}" for name in tools.hidden_from_jobs())
            return ["env", *unset, *super()._make_submission_command(submission_file_path)]

    folder = spool.part("jobs")
    options = {
        **dict(needs.options),
        "chdir": str(folder),
        "export-file": str(_exported(spool)),
        # Resubmitting is ours to do and to count, so submitit's warning signal must do nothing.
        "no-requeue": True,
        "signal": "B:URG@10",
    }
    executor = Executor(folder, python=f"{shlex.quote(sys.executable)} -P")
    executor.update_parameters(
        job_name=spool.job_name,
        nodes=needs.nodes,
        ntasks_per_node=1,
        array_parallelism=len(orders),
        wckey=None,
        stderr_to_stdout=True,
        srun_args=["--kill-on-bad-exit=1", f"--cpus-per-task={options['cpus-per-task']}"],
        # submitit quotes as for a shell, but sbatch reads a backslash inside any quotes.
        additional_parameters={
            name: value.replace("\\", "\\\\") if isinstance(value, str) else value
            for name, value in options.items()
        },
    )
    try:
        return [job.job_id for job in executor.map_array(worker.serve, orders)]
    except (FailedJobError, FailedSubmissionError) as error:
        said = one_line(re.sub(r"sbatch: (error: )?|Try \"sbatch.*", "", str(error)), 300)
        if not said or _PASSING.search(said):
            raise JobLost(f"sbatch fails: {said}") from None
        tip = "lower --jobs" if "Submit" in said else "see the options in [slurm] and --slurm"
        raise JobRefused(f"Slurm refuses a job on {needs.place}: {said}", tip) from None


def _exported(spool: Spool) -> Path:
    """Write the variables that jobs get into a file, and return its path.

    Those that hold a secret are left out, since Slurm keeps a job's variables on its own disk.
    """
    hidden = tools.hidden_from_jobs()
    offered = ((name, value) for name, value in os.environ.items() if name not in hidden)
    kept = (f"{n}={v}\0" for n, v in offered if not privacy.holds_secret(n, v))
    path = spool.folder / "environment"
    path.write_bytes(os.fsencode("".join(kept)))
    return path


def last_words(spool: Spool, job: str) -> str:
    """Return why a job failed, from its log, worded to follow "job N failed"."""
    logs = sorted(spool.part("jobs").glob(f"{job}_*_log.out"))
    if not logs:
        return f" and left no log; its node has to see {spool.folder.parents[1]}"
    lines = (line for log in logs for line in log.read_text("utf-8", "replace").splitlines())
    said = [line for line in lines if line.strip() and not line.startswith("submitit ")]
    own = [line for line in said if not line.startswith(("srun:", "slurmstepd:"))]
    return f": {one_line((own or said)[-1], 200)}" if said else ""
