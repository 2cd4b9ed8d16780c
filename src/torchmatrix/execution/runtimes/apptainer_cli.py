"""Run the apptainer command so that it takes nothing from the host that a cell did not ask for."""

import csv
import io
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from torchmatrix.util import commands
from torchmatrix.util.errors import EngineError
from torchmatrix.util.text import one_line
from torchmatrix.util.workspace import workspace

# Apptainer makes the other mount points itself.
MOUNT_POINTS = ("dev", "proc", "sys")
_CONTAINED = (
    *("--containall", "--no-eval", "--no-rocm", "--pwd", "/"),
    *("--no-mount", "home,cwd,tmp,hostfs,bind-paths"),
)
_OWN_NETWORK = ("--net", "--network", "none")
# What Apptainer itself may need in order to start. None of it reaches a workload.
_FOR_RUNNING = ("HOME", "USER", "TMPDIR", "LD_LIBRARY_PATH")
# Any other variable of Apptainer's would act as a flag.
_NOT_FOR_FETCHING = re.compile(r"(APPTAINER|SINGULARITY)(?!_(DOCKER_|AUTH_?FILE|NO_?HTTPS))")
_HOST_SYSTEM = ("/bin", "/lib", "/lib64", "/usr")
_TIP = "--runtime process needs no container"


@dataclass(frozen=True)
class Apptainer:
    """This is an apptainer program that has been seen to start a container on this host.

    `own_network` says whether it may make a network namespace, which many sites forbid.
    """

    program: str
    own_network: bool

    @classmethod
    def find(cls, cache: Path) -> "Apptainer":
        """Return the Apptainer on the PATH, or raise EngineError unless it works for this user.

        It is tried on the host's own system folders, so no layer is needed.
        """
        if not (program := shutil.which("apptainer")):
            raise EngineError(
                "apptainer is not on the PATH", "load its module, or use --runtime process"
            )
        system = {folder: Path(folder) for folder in _HOST_SYSTEM if Path(folder).exists()}
        with workspace(cache) as folder:
            for name in MOUNT_POINTS:
                (folder / "root" / name).mkdir(parents=True)
            for own_network in (True, False):
                found = cls(str(Path(program).absolute()), own_network)
                tried = found.run(folder / "root", system, ["/bin/true"])
                if not tried.code:
                    return found
        raise failure("start a container", tried.err)

    def version(self) -> str:
        """Return the version that `apptainer --version` prints."""
        said = commands.run([self.program, "--version"], env=self.environment())
        return one_line(said.out).rpartition(" ")[2]

    def command(
        self,
        root: Path,
        binds: Mapping[str, Path],
        argv: Sequence[str],
        *,
        writable: Mapping[str, Path] | None = None,
        network: bool = False,
        host_name: bool = False,
        gpus: bool = False,
        chatty: bool = False,
    ) -> list[str]:
        """Return the command line that runs `argv` in the image `root`, with `binds` read-only.

        With `network`, the container uses the host's network.
        """
        mounts = {at: _mount(host, at, "ro") for at, host in binds.items()}
        mounts |= {at: _mount(host, at) for at, host in (writable or {}).items()}
        return [
            *(self.program, "--nocolor", *([] if chatty else ["--silent"]), "exec", *_CONTAINED),
            *(_OWN_NETWORK if self.own_network and not network else ()),
            # torchrun hangs unless the host name resolves, and this one does with no network.
            *(() if host_name else ("--hostname", "localhost")),
            # A site can make --nv the default.
            "--nv" if gpus else "--no-nv",
            *(word for at in sorted(mounts) for word in ("--mount", mounts[at])),
            str(root),
            *argv,
        ]

    def environment(self) -> dict[str, str]:
        """Return the environment variables with which to run the apptainer program."""
        kept = {name: os.environ[name] for name in _FOR_RUNNING if name in os.environ}
        # conda's build finds squashfuse and its other helpers only on the PATH.
        beside = str(Path(self.program).resolve().parent)
        return kept | {"PATH": os.pathsep.join([os.environ.get("PATH", os.defpath), beside])}

    def run(self, root: Path, binds: Mapping[str, Path], argv: Sequence[str]) -> commands.Finished:
        """Run a short command of our own in the image `root`, and capture its output."""
        command = self.command(root, binds, argv, chatty=True)
        return commands.run(command, env=self.environment(), cwd=Path("/"))

    def unpack(self, source: str, root: Path, work: Path) -> None:
        """Fill an empty folder with the files of a SIF file or of a reference."""
        env = {k: v for k, v in os.environ.items() if not _NOT_FOR_FETCHING.match(k)}
        env |= self.environment() | {"APPTAINER_TMPDIR": str(work)}
        flags = ("--sandbox", "--fix-perms", "--disable-cache")
        command = [self.program, "--nocolor", "build", *flags, str(work / "sandbox"), source]
        if (built := commands.run(command, env=env, cwd=work)).code:
            raise failure(f"get {source}", built.err, tip="")
        (work / "sandbox").replace(root)


def failure(doing: str, said: str, tip: str = _TIP) -> EngineError:
    """Return an error that says what Apptainer could not do, and quotes its last complaint."""
    plain = re.sub(r"\x1b\[\d*m", "", said)
    errors = re.findall(r"(?m)^(?:FATAL|ERROR) *: *(.*)", plain)
    detail = one_line(errors[-1] if errors else plain[-300:], 300) or "it gave no reason"
    return EngineError(f"Apptainer could not {doing}: {detail}", tip)


def _mount(host: Path, at: str, *options: str) -> str:
    """Return a value for --mount. Unlike --bind it is CSV, so a path can hold commas and colons."""
    row = io.StringIO()
    csv.writer(row).writerow(["type=bind", f"source={host}", f"destination={at}", *options])
    return row.getvalue().removesuffix("\r\n")
