"""Connect to the Docker engine, and manage the images that torchmatrix keeps in it."""

import contextlib
import io
import json
import os
import tarfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torchmatrix.environments.layers.base import extract_inside
from torchmatrix.environments.sources.debian import MIRROR_TIP
from torchmatrix.util import resources
from torchmatrix.util.errors import DiskFullError, EngineError, HarnessError, Untestable
from torchmatrix.util.text import one_line

if TYPE_CHECKING:
    import docker

CACHE_LABEL = "torchmatrix.cache"
_REPOSITORY = "torchmatrix-base"
_MOST_CONNECTIONS = 256
SECURITY = ["no-new-privileges", "label=disable"]
# Vendor images ask for all, which an engine whose default runtime is NVIDIA's would grant.
NO_GPUS = {"NVIDIA_VISIBLE_DEVICES": "void"}
_OPEN_TO_ALL = ("./tmp", "./var/tmp")
_CGROUP_V2 = Path("/sys/fs/cgroup/cgroup.controllers")


@contextlib.contextmanager
def engine_errors(doing: str) -> Iterator[None]:
    """Raise the Docker SDK's errors as ours, so that none is taken for a command's failure."""
    import docker.errors
    import requests
    import urllib3

    try:
        yield
    except (
        docker.errors.DockerException,
        requests.RequestException,
        urllib3.exceptions.HTTPError,
    ) as error:
        detail = one_line(str(getattr(error, "explanation", None) or error), 600)
        if "no space left" in detail.lower():
            raise DiskFullError(f"Docker could not {doing}") from None
        if "Permission denied" in detail and "Connection aborted" in detail:
            raise EngineError(
                "this user may not use the Docker engine",
                "join the docker group, or use --runtime process",
            ) from None
        if isinstance(error, requests.ConnectionError) or "fetching server API" in detail:
            raise EngineError(
                "no Docker engine answers"
                + (" at DOCKER_HOST" if os.getenv("DOCKER_HOST") else ""),
                "start it, or use --runtime process",
            ) from None
        raise EngineError(f"Docker could not {doing}: {detail}") from None


def connect() -> "docker.DockerClient":
    """Return a client for the engine that the user's environment names, at its API version."""
    import docker

    with engine_errors("connect"):
        return docker.from_env(version="auto", timeout=120, max_pool_size=_MOST_CONNECTIONS)


def is_rootless(info: Mapping[str, Any]) -> bool:
    """Return whether the engine's `info` says that it is rootless.

    An older Podman says so only in a field of its own.
    """
    options = info.get("SecurityOptions") or ()
    return bool(info.get("Rootless")) or any("rootless" in option for option in options)


def limits_memory(info: Mapping[str, Any]) -> bool:
    """Tell whether the engine enforces a container's limit of memory.

    A rootless one needs cgroup v2 and systemd. Without them Podman claims to, and ignores it.
    """
    delegated = info.get("CgroupDriver") == "systemd" and _CGROUP_V2.exists()
    return bool(info.get("MemoryLimit")) and (delegated or not is_rootless(info))


def user(info: Mapping[str, Any]) -> tuple[int, int]:
    """Return the uid and gid that a container runs as.

    In a rootless engine the user appears as root, and other ids own nothing.
    """
    return (0, 0) if is_rootless(info) else (os.getuid(), os.getgid())


def user_namespace(info: Mapping[str, Any]) -> str | None:
    """Return "host" for an engine with userns-remap, where our uid would be another user's."""
    return "host" if "name=userns" in (info.get("SecurityOptions") or ()) else None


def image_tag(layer_name: str) -> str:
    """Return the tag of a base layer's image."""
    return f"{_REPOSITORY}:{layer_name.removeprefix('base-')}"


def ensure_image(client: "docker.DockerClient", base: Path, cache: Path) -> None:
    """Build the image of a base layer from `images/base`, unless the engine has it."""
    tag = image_tag(base.parent.name)
    with engine_errors(f"build {tag}"):
        if client.api.images(name=tag, quiet=True):
            return
        steps = client.api.build(
            fileobj=_context(base),
            custom_context=True,
            tag=tag,
            labels={CACHE_LABEL: str(cache)},
            rm=True,
            forcerm=True,
            decode=True,
        )
        for step in steps:
            if "error" in step:
                raise EngineError(f"Docker could not build {tag}: {one_line(json.dumps(step))}")


def for_any_user(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Make an archive member root's and readable by any user, whatever the umask was."""
    member.uid = member.gid = 0
    member.uname = member.gname = "root"
    runnable = member.isdir() or member.mode & 0o100 or ".so" in member.name
    member.mode = 0o1777 if member.name in _OPEN_TO_ALL else 0o755 if runnable else 0o644
    return member


def _context(base: Path) -> io.BytesIO:
    rootfs, context = io.BytesIO(), io.BytesIO()
    with tarfile.open(fileobj=rootfs, mode="w") as archive:
        archive.add(base, ".", filter=for_any_user)
    with tarfile.open(fileobj=context, mode="w") as archive:
        archive.add(resources.bundled("images") / "base" / "Dockerfile", "Dockerfile")
        member = tarfile.TarInfo("rootfs.tar")
        member.size = rootfs.tell()
        rootfs.seek(0)
        archive.addfile(member, rootfs)
    context.seek(0)
    return context


def remove_images(cache: Path, keep: set[str]) -> int:
    """Remove the images built from this cache, except those of the named layers."""
    kept = {image_tag(name) for name in keep}
    removed = 0
    with contextlib.suppress(EngineError), contextlib.closing(connect()) as client:
        with engine_errors("list images"):
            images = client.api.images(filters={"label": f"{CACHE_LABEL}={cache}"})
        listed = (tag for image in images for tag in image.get("RepoTags") or ())
        # Podman lists an image under its full name.
        tags = {tag.removeprefix("docker.io/library/").removeprefix("localhost/") for tag in listed}
        # Baked images, and the user's own that start from ours, inherit the label.
        for tag in {tag for tag in tags if tag.startswith(f"{_REPOSITORY}:")} - kept:
            with contextlib.suppress(EngineError), engine_errors(f"remove {tag}"):
                client.api.remove_image(tag)
                removed += 1
    return removed


def read_image_glibc(image: str, folder: Path) -> None:
    """Copy the folders that hold a Debian image's glibc, pulling the image if need be."""
    try:
        client = connect()
    except EngineError as error:
        reason = f"no mirror has this glibc, and for Debian's image {error.message}; {MIRROR_TIP}"
        raise Untestable("no-source", reason) from None
    try:
        with contextlib.closing(client), engine_errors(f"read {image}"):
            if not client.api.images(name=image, quiet=True):
                client.images.pull(image)
            container = client.containers.create(image, ["true"])
            try:
                files = io.BytesIO(b"".join(client.api.export(str(container.id))))
            finally:
                container.remove(force=True)
    except EngineError as error:
        raise HarnessError(
            f"this glibc comes from Debian, no mirror is known, and {error.message}", MIRROR_TIP
        ) from None
    with tarfile.open(fileobj=files) as archive:
        extract_inside(archive, folder)


def refused_limit(error: EngineError) -> bool:
    """Return whether the engine refused a container's resource limit.

    The engine gives this no code of its own, and only names the system call that failed.
    """
    return "rlimit" in error.message.lower()
