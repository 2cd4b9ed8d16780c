"""Laying out one trial's folder so that the cell is an ordinary place to run."""

import os
import shutil
from pathlib import Path

from torchmatrix.layers import compilers, paths
from torchmatrix.layers.packages import SITE
from torchmatrix.runtimes.docker import USER
from torchmatrix.runtimes.interface import ReadyCell, Runtime
from torchmatrix.settings import certificates
from torchmatrix.trial.task import Task


class Stage:
    """The folder holds a virtual environment of links, a home, the work folder and `out`."""

    def __init__(
        self, runtime: Runtime, cell: ReadyCell, folder: Path, toolchain: Path | None
    ) -> None:
        self._runtime = runtime
        self._cell = cell
        self._folder = folder
        self.binds: dict[str, Path] = {}
        self.root = runtime.inside(folder, paths.TRIAL)
        self.python = self._bind(cell.layers.python, paths.PYTHON)
        self.packages = self._bind(cell.layers.packages, paths.PACKAGES)
        for name in ("out", "home", "work"):
            (folder / name).mkdir()
        self._make_venv()
        if toolchain:
            self._compilers = self._bind(toolchain, paths.TOOLCHAIN) + "/bin"
        else:
            compilers.write_stubs(folder / "stubs", f"{self.root}/out/{compilers.ASKED}")
            self._compilers = f"{self.root}/stubs"

    def _bind(self, host: Path, usual: str) -> str:
        self.binds[usual] = host
        return self._runtime.inside(host, usual)

    def _make_venv(self) -> None:
        """A real environment, since PYTHONPATH would skip .pth files."""
        venv, layers = self._folder / "venv", self._cell.layers
        library = venv / "lib" / f"python{layers.python_minor}"
        library.mkdir(parents=True)
        (library / SITE).symlink_to(f"{self.packages}/{SITE}")
        (venv / "bin").mkdir()
        for name in ("python", "python3", f"python{layers.python_minor}"):
            (venv / "bin" / name).symlink_to(self._cell.interpreter)
        (venv / "pyvenv.cfg").write_text(
            f"home = {Path(self._cell.interpreter).parent}\ninclude-system-site-packages = false\n",
            encoding="utf-8",
        )
        for pattern in ("*", "bin/*", "lib/*"):
            for entry in layers.packages.glob(pattern):
                name = str(entry.relative_to(layers.packages))
                if entry.name != SITE and not os.path.lexists(venv / name):
                    (venv / name).symlink_to(f"{self.packages}/{name}")

    def place_files(self, task: Task) -> str:
        """Copy in the snapshot, with mounts where relative paths expect them. Returns its path."""
        workload = task.job.workload
        mounts = [m for m in workload.mounts if not workload.folder.is_relative_to(m)]
        top = os.path.commonpath([workload.folder.parent, *mounts])
        relative = Path("work") / workload.folder.relative_to(top)
        work = self._folder / relative
        if task.files:
            shutil.copytree(task.files.copy, work, dirs_exist_ok=True)
        else:
            work.mkdir(parents=True, exist_ok=True)
            source = self._bind(workload.folder, paths.SOURCE)
            for entry in workload.folder.iterdir():
                if entry not in mounts:
                    (work / entry.name).symlink_to(f"{source}/{entry.name}")
        for mount in sorted(workload.mounts):
            inside = self._bind(mount, str(mount))
            link = self._folder / "work" / mount.relative_to(top) if mount in mounts else work
            # Never through another link, which would write into the user's own folders.
            if not any(path.is_symlink() for path in link.parents) and not os.path.lexists(link):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to(inside)
        return f"{self.root}/{relative}"

    def environment(
        self, gpus: tuple[str, ...], threads: int, tmp: str, network: bool
    ) -> dict[str, str]:
        """Nothing of the host's environment is in it."""
        bundle = f"{self.python}/ssl/cacert.pem"
        if network and (trusted := certificates()):
            shutil.copyfile(trusted, self._folder / "cacert.pem")
            bundle = f"{self.root}/cacert.pem"
        env = {
            "PATH": ":".join([f"{self.root}/venv/bin", *self._cell.path, self._compilers]),
            "VIRTUAL_ENV": f"{self.root}/venv",
            "HOME": f"{self.root}/home",
            "USER": USER,
            "LOGNAME": USER,
            "SHELL": "/bin/sh",
            "TMPDIR": tmp,
            "LC_CTYPE": "C.UTF-8",
            "SSL_CERT_FILE": bundle,
            "PYTHONIOENCODING": "utf-8:surrogateescape",
            "PYTHONUNBUFFERED": "1",
            "PYTHONFAULTHANDLER": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
            "PYTHONTZPATH": f"{self.python}/share/zoneinfo",
            "OMP_NUM_THREADS": str(threads),
            # Threads that spin while they wait slow a busy machine tenfold, into false timeouts.
            "OMP_WAIT_POLICY": "PASSIVE",
            "CUDA_VISIBLE_DEVICES": ",".join(gpus),
            "TORCHMATRIX_WITNESS": f"{self.root}/out",
            **self._cell.env,
        }
        if gpus and not self._runtime.on_host:
            # NCCL 2.24 to 2.26 fail on the NUMA calls that Docker blocks.
            env["NCCL_CUMEM_HOST_ENABLE"] = "0"
        return env
