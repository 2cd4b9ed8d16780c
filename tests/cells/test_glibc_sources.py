"""Ubuntu's archive as a source of glibc, and a glibc that no source has."""

import contextlib
import hashlib
import io
import lzma
import sys

import pytest
from debian.arfile import ArFile
from driver import BARE, log_of
from loopback_index import LoopbackIndex

from torchmatrix.environments.settings import Settings
from torchmatrix.environments.sources import Sources

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

SHOW = (*BARE, "--run=python -c 'import os; print(os.confstr(\"CS_GNU_LIBC_VERSION\"))'")


@pytest.fixture
def archive(tm):
    """An empty archive, which stands for Ubuntu's and for a Debian mirror that lacks everything."""
    with contextlib.closing(LoopbackIndex()) as served:
        tm.env["TORCHMATRIX_UBUNTU_MIRROR"] = f"{served.url}ubuntu"
        yield served


def in_zstandard(package):
    """The same .deb, compressed as Ubuntu's are."""
    packed = b"!<arch>\n"
    for member in ArFile(fileobj=io.BytesIO(package)).getmembers():
        name, content = member.name, member.read()
        if name.endswith(".xz"):
            name, content = name.replace(".xz", ".zst"), zstd.compress(lzma.decompress(content))
        header = f"{name:16}{0:<12}{0:<6}{0:<6}{100644:<8}{len(content):<10}`\n"
        packed += header.encode() + content + b"\n" * (len(content) % 2)
    return packed


def test_a_glibc_that_only_ubuntu_has_comes_from_its_archive(tm, archive, runtime):
    """The archive is a stand-in. It serves Debian 13's real glibc as that of Ubuntu 25.04."""
    debian, listing = Sources.open(Settings.load()).debian, ""
    for file in debian.glibc_files("trixie"):
        name = file["path"].rpartition("/")[2].replace("_", "_ubuntu", 1)
        content = archive.files[name] = in_zstandard(debian.download(file))
        listing += (
            f"Package: {name.partition('_')[0]}\nVersion: 2.41-0ubuntu1\nFilename: pool/{name}\n"
            f"SHA256: {hashlib.sha256(content).hexdigest()}\nSize: {len(content)}\n\n"
        )
    packages = archive.files["Packages.xz"] = lzma.compress(listing.encode())
    entry = f"{hashlib.sha256(packages).hexdigest()} {len(packages)} main/binary-amd64/Packages.xz"
    archive.files["InRelease"] = f"SHA256:\n {entry}\n".encode()
    assert "ubuntu" not in tm.result(*SHOW, runtime, "-aglibc=2.41")["glibc_origin"]
    assert archive.asked == []
    archive.faults = {"/debian/": 404}
    tm.env["TORCHMATRIX_DEBIAN_MIRROR"] = f"{archive.url}debian"
    result = tm.result(*SHOW, runtime, "-aglibc=ubuntu25.04")
    assert (log_of(result), "libc6_ubuntu" in result["glibc_origin"]) == ("glibc 2.41\n", True)
    assert any("plucky-updates" in path for path in archive.asked)


def test_a_known_glibc_that_nothing_lists_is_skipped_and_a_failing_source_is_an_error(tm, archive):
    arguments = (*SHOW, "--runtime=process", "-aglibc=2.28,ubuntu22.04")
    _, lacking = tm.results(*arguments)
    assert (lacking["status"], lacking["stack"]["glibc"]) == ("skipped", "2.35")
    assert "TORCHMATRIX_UBUNTU_MIRROR" in lacking["reason"]
    archive.faults = {"ubuntu": 403}
    assert "the Ubuntu mirror" in tm.refusal("run", *arguments, "--refresh", code=3)


@pytest.mark.parametrize("packages", [None, b"junk", lzma.compress(b"Package: libc6\nSize: 1\n\n")])
def test_an_archive_that_answers_with_something_else_is_an_error(tm, archive, packages):
    archive.files["InRelease"] = b"<html>Please sign in to the proxy</html>"
    if packages:
        entry = f"{hashlib.sha256(packages).hexdigest()} 4 main/binary-amd64/Packages.xz"
        archive.files |= {"InRelease": f"SHA256:\n {entry}\n".encode(), "Packages.xz": packages}
    assert "Ubuntu mirror has no usable" in tm.refusal("run", *SHOW, "-aglibc=2.35", code=3)


def test_with_no_debian_mirror_and_no_engine_its_glibc_is_skipped(tm, archive, own_cache):
    hide_apt = 'mount -t tmpfs none /etc/apt && exec "$@"'
    tm.prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", hide_apt, "-"]
    tm.env |= {"DOCKER_HOST": f"unix://{tm.folder}/no.sock", "TORCHMATRIX_DEBIAN_MIRROR": ""}
    usual, lacking = tm.results(*SHOW, "-aglibc=2.28,2.41")
    assert (usual["status"], lacking["status"]) == ("pass", "skipped")
    assert "TORCHMATRIX_DEBIAN_MIRROR" in lacking["reason"]
