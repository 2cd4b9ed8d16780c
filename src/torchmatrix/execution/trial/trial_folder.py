"""Lay out one trial's folder so that the cell is an ordinary place to run a command."""

import os
import shlex
import shutil
from collections.abc import Mapping
from pathlib import Path

from torchmatrix.environments.layers import compilers, paths
from torchmatrix.environments.layers.packages import SITE, WITNESS
from torchmatrix.environments.layers.venv import make_venv, python_variables
from torchmatrix.execution.runtimes.container import USER
from torchmatrix.execution.runtimes.interface import ReadyCell, Runtime
from torchmatrix.execution.trial.network import network_variables, write_bundle
from torchmatrix.execution.trial.task import Task
from torchmatrix.execution.trial.triton import write_driver_folder
from torchmatrix.util import resources

# These count only the integers in CUDA_VISIBLE_DEVICES. The nightlies after 1.13 were named 1.14.
_TORCHES_WITHOUT_UUIDS = ("1.13.", "1.14.")


class TrialFolder:
    """A trial's folder holds a virtual environment of links, a home, a work folder and `out`.

    `existing` is the Python of an existing environment, if the cell tests one as it is.
    """

    def __init__(
        self, runtime: Runtime, cell: ReadyCell, folder: Path, toolchain: Path | None
    ) -> None:
        self._runtime = runtime
        self._cell = cell
        self._folder = folder
        self.binds: dict[str, Path] = {}
        self.root = runtime.inside(folder, paths.TRIAL)
        for name in ("out", "home", "work"):
            (folder / name).mkdir()
        self._system = cell.layers.environment.system
        self.existing = cell.layers.environment.python
        self.bin = f"{self.root}/venv/bin"
        self.first_on_path = [self.bin]
        self._compilers: list[str] = []
        self._has_toolchain = toolchain is not None
        if self.existing:
            self.python = self.bind(cell.layers.python, paths.HELPER)
            self.packages = self.existing.torch or "/"
            self._wrap(self.existing.executable)
        else:
            self.python = self.bind(cell.layers.python, paths.PYTHON)
            self.packages = self.bind(cell.layers.packages, paths.PACKAGES)
            make_venv(folder / "venv", cell.layers, cell.interpreter, self.packages)
        if toolchain:
            self._compilers.append(self.bind(toolchain, paths.TOOLCHAIN) + "/bin")
        elif not self.existing:
            compilers.write_stubs(folder / "stubs", f"{self.root}/out/{compilers.ASKED}")
            self._compilers.append(f"{self.root}/stubs")

    def bind(self, host: Path, usual: str) -> str:
        """Give the cell a folder, read-only, and return its path inside the cell."""
        self.binds[usual] = host
        return self._runtime.inside(host, usual)

    def _wrap(self, executable: str) -> None:
        """Make `python` start an existing Python that reports what it loads.

        Nothing is installed into that Python's environment.
        """
        for name in ("venv/bin", "hook"):
            (self._folder / name).mkdir(parents=True)
        for name in ("python", "python3"):
            # A link would lose its virtual environment, and an image need not have a shell.
            shell = "/bin/sh" if self._runtime.on_host else f"{self.python}/bin/sh"
            wrapper = self._folder / "venv/bin" / name
            wrapper.write_text(f'#!{shell}\nexec {shlex.quote(executable)} "$@"\n', "utf-8")
            wrapper.chmod(0o755)
        shutil.copy(resources.INCELL / "hook.py", self._folder / "hook/sitecustomize.py")
        shutil.copy(resources.INCELL / "witness.py", self._folder / "hook" / f"{WITNESS}.py")
        self.first_on_path.append(str(Path(executable).parent))

    def place_files(self, task: Task) -> str:
        """Copy the workload's snapshot in, and return its path inside the cell.

        Mounts are linked where relative paths expect them.
        """
        workload = task.job.workload
        harness = self._runtime.inside(resources.INCELL, paths.HARNESS)
        (self._folder / "harness").symlink_to(harness)
        if workload.tests and not workload.runs_all_tests:
            lines = (test.encode("unicode_escape") + b"\n" for test in workload.tests)
            (self._folder / "selected-tests").write_bytes(b"".join(lines))
        mounts = [m for m in workload.mounts if not workload.folder.is_relative_to(m)]
        top = os.path.commonpath([workload.folder.parent, *mounts])
        relative = Path("work") / workload.folder.relative_to(top)
        work = self._folder / relative
        if task.files:
            shutil.copytree(task.files.copy, work, symlinks=True, dirs_exist_ok=True)
        else:
            work.mkdir(parents=True, exist_ok=True)
            source = self.bind(workload.folder, paths.SOURCE)
            for entry in workload.folder.iterdir():
                if entry not in mounts:
                    (work / entry.name).symlink_to(f"{source}/{entry.name}")
        for mount in sorted(workload.mounts):
            inside = self.bind(mount, str(mount))
            link = self._folder / "work" / mount.relative_to(top) if mount in mounts else work
            # Never through another link, which would write into the user's own folders.
            if not any(path.is_symlink() for path in link.parents) and not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(inside)
        return f"{self.root}/{relative}"

    def _torch_version(self) -> str:
        """Return the version of the cell's torch, which is empty if it has none."""
        if self.existing:
            return self.existing.packages.get("torch", "")
        records = (self._cell.layers.packages / SITE).glob("torch-*.dist-info")
        return next((record.stem.removeprefix("torch-") for record in records), "")

    def environment(
        self, gpus: tuple[str, ...], threads: int, tmp: str, network: bool, added: Mapping[str, str]
    ) -> dict[str, str]:
        """Return the environment variables of the command.

        Of the host's variables, it includes only those that a cell with network access needs.
        """
        env = dict(self._system.env) if self._system else {}
        if not self.existing:
            env |= python_variables(self.python, f"{self.root}/venv")
        if self._has_toolchain and not self.existing:
            env |= resources.data("builds")["variables"]
        if network:
            write_bundle(self._folder / "cacert.pem", self._cell.layers.python / "ssl/cacert.pem")
            added = {**added, **network_variables(f"{self.root}/cacert.pem", env, added)}
        path = [*self.first_on_path, *self._cell.path, *self._compilers]
        if gpus and not self.existing:
            write_driver_folder(self._folder / "driver", f"{self.root}/driver")
            path.insert(len(self.first_on_path), f"{self.root}/driver/bin")
            env["TRITON_LIBCUDA_PATH"] = f"{self.root}/driver"
        if gpus and self._torch_version().startswith(_TORCHES_WITHOUT_UUIDS):
            env["TORCHMATRIX_NUMBER_GPUS"] = "1"
        env |= {
            "PATH": ":".join(path),
            "HOME": f"{self.root}/home",
            "USER": USER,
            "LOGNAME": USER,
            "SHELL": "/bin/sh",
            "TMPDIR": tmp,
            "LC_CTYPE": "C.UTF-8",
            "PYTHONIOENCODING": "utf-8:surrogateescape",
            "PYTHONUNBUFFERED": "1",
            "PYTHONFAULTHANDLER": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
            "OMP_NUM_THREADS": str(threads),
            # Threads that spin while they wait slow a busy machine tenfold, into false timeouts.
            "OMP_WAIT_POLICY": "PASSIVE",
            "CUDA_VISIBLE_DEVICES": ",".join(gpus),
            "TORCHMATRIX_WITNESS": f"{self.root}/out",
        }
        of_runtime = {**self._cell.env, **(self._cell.gpu_env if gpus else {})}
        driver = of_runtime.pop("LD_LIBRARY_PATH", None)
        env |= {**of_runtime, **added}
        if self.existing:
            env["PYTHONPATH"] = ":".join(filter(None, [f"{self.root}/hook", env.get("PYTHONPATH")]))
        if driver:
            env["LD_LIBRARY_PATH"] = ":".join(filter(None, [env.get("LD_LIBRARY_PATH"), driver]))
        return env
