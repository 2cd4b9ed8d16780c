"""A cold matrix of 2 torch by 3 glibc, against a Dockerfile for each cell."""

import json
import secrets
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Any

from measuring import HERE, Figure, Scratch, bundle, scratch, timed, until
from uv import find_uv_bin

from torchmatrix.environments.settings import Settings
from torchmatrix.util import resources
from torchmatrix.util.units import rough_size

# These two share none of NVIDIA's wheels, which would favour torchmatrix.
MATRIX = ("--only", "-wsmoke", "-atorch=2.4.1,2.6.0", "-aglibc=2.28,2.34,2.41")
WORKLOADS = resources.bundled("matrix") / "workloads"
BUILDS_AT_ONCE = 2


def figures() -> Iterator[Figure]:
    with scratch() as place:
        ours = place.torchmatrix("run", *MATRIX, "--runtime=docker").seconds
        disk = int(timed("du", "-sB1", place.cache, cwd=place.work).out.split()[0])
    with scratch() as place:
        theirs, their_disk = with_dockerfiles(place)
    yield Figure(
        "Cold matrix, 2 torch by 3 glibc",
        f"{ours:.0f} s",
        f"{theirs:.0f} s",
        f"5 times faster: {theirs / ours:.1f}",
        theirs >= 5 * ours,
    )
    yield Figure(
        "Its disk space",
        rough_size(disk),
        rough_size(their_disk),
        f"half: {disk / their_disk:.2f}",
        2 * disk <= their_disk,
    )


def with_dockerfiles(place: Scratch) -> tuple[float, int]:
    """Seconds and bytes, less those of the base images."""
    repository = f"torchmatrix-benchmark-{secrets.token_hex(4)}"
    cells, context = place.cells(*MATRIX), place.work / "context"
    context.mkdir()
    shutil.copy(HERE / "baselines/Dockerfile", context)
    shutil.copy(find_uv_bin(), context / "uv")
    shutil.copy(bundle(), context / "certificates.pem")

    def docker(*arguments: object) -> str:
        env = {"DOCKER_BUILDKIT": "0", "UV_DEFAULT_INDEX": Settings.load().index}
        return timed("docker", *arguments, cwd=context, env=env).out

    def size(tag: str) -> int:
        return int(json.loads(docker("image", "inspect", tag))[0]["Size"])

    def base_of(cell: dict[str, Any]) -> str:
        return f"{repository}:{cell['stack']['python']}-{cell['stack']['glibc']}"

    with ExitStack() as made:
        for base, cell in {base_of(cell): cell for cell in cells}.items():
            named = (f"-a{axis}={cell['stack'][axis]}" for axis in ("python", "glibc"))
            place.torchmatrix("image", "-atorch=none", *named, "--tag", base)
            made.callback(docker, "rmi", base)

        def test(cell: dict[str, Any]) -> int:
            base, torch = base_of(cell), cell["stack"]["torch"]
            values = (f"BASE={base}", f"TORCH={torch}", f"AS_OF={until(cell['as_of'])}")
            flags = [f"--build-arg={value}" for value in (*values, "UV_DEFAULT_INDEX")]
            docker("build", "--force-rm", "--network=host", *flags, "-t", f"{base}-{torch}", ".")
            made.callback(docker, "rmi", f"{base}-{torch}")
            mount = f"--volume={WORKLOADS}:/workloads:ro"
            docker("run", "--rm", mount, f"{base}-{torch}", "python", "/workloads/smoke.py")
            return size(f"{base}-{torch}") - size(base)

        started = time.perf_counter()
        with ThreadPoolExecutor(BUILDS_AT_ONCE) as pool:
            disk = sum(pool.map(test, cells))
        return time.perf_counter() - started, disk
