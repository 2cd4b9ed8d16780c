"""A Podman of a test's own, serving Docker's API. It is rootless unless root runs the tests."""

import contextlib
import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from driver import lacking, wait_until

from torchmatrix.execution.runtimes import engine

CONFIG = """
[containers]
# Podman's defaults are higher than a host without CAP_SYS_RESOURCE can grant.
default_ulimits = ["nofile=1024:1024", "nproc=4096:4096"]
init_path = "{init}"

[engine]
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
"""
POLICY = '{"default": [{"type": "insecureAcceptAnything"}]}'


def version():
    """Return the major and minor version of the Podman on the PATH."""
    if not shutil.which("podman") or not shutil.which("catatonit"):
        lacking("podman and catatonit on the PATH")
    said = subprocess.run(["podman", "--version"], capture_output=True, text=True, check=True)
    return tuple(map(int, said.stdout.split()[-1].split(".")[:2]))


def in_rootless_engine(runtime):
    """Tell whether this flag runs cells in a rootless engine, which may not limit memory."""
    if not runtime.endswith("docker"):
        return False
    with contextlib.closing(engine.connect()) as client:
        return engine.is_rootless(client.info())


@contextlib.contextmanager
def serving(prefix=()):
    """Yield the value for DOCKER_HOST. Its images and containers are removed afterwards."""
    version()
    # Its sockets need a short path.
    with tempfile.TemporaryDirectory(prefix="podman-") as name:
        folder = Path(name)
        (folder / "containers.conf").write_text(CONFIG.format(init=shutil.which("catatonit")))
        env = os.environ | {"CONTAINERS_CONF": f"{name}/containers.conf", "XDG_RUNTIME_DIR": name}
        # Podman builds no image without a policy, and conda-forge's does not find its own.
        (folder / ".config/containers").mkdir(parents=True)
        (folder / ".config/containers/policy.json").write_text(POLICY)
        env["HOME"] = name
        podman = ["podman", "--storage-driver=vfs"]
        podman += [f"--{place}={name}/{place}" for place in ("root", "runroot", "tmpdir")]
        address = f"unix://{name}/api.sock"
        service = [*prefix, *podman, "system", "service", "--time=0", address]
        # A rootless Podman runs itself again as a child, so its whole group has to be ended.
        with subprocess.Popen(service, env=env, cwd=folder, start_new_session=True) as process:
            try:
                wait_until(lambda: (folder / "api.sock").exists() or process.poll() is not None)
                assert process.poll() is None, "Podman did not start"
                yield address
            finally:
                subprocess.run([*podman, "rmi", "--all", "--force"], env=env, capture_output=True)
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGTERM)
                process.wait()
                # This ends the process that holds a rootless Podman's namespace.
                subprocess.run([*podman, "system", "migrate"], env=env, capture_output=True)
