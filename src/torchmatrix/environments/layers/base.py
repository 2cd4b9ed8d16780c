"""Build the base layer, which is one real glibc with a minimal root file system around it."""

import functools
import gzip
import io
import shutil
import sys
import tarfile
from collections.abc import Callable, Iterable
from pathlib import Path

from torchmatrix.environments.layers import paths
from torchmatrix.environments.layers.cache import Layer
from torchmatrix.environments.sources import Sources
from torchmatrix.environments.sources.glibc import Glibc
from torchmatrix.util import commands, resources
from torchmatrix.util.digest import digest, file_digest
from torchmatrix.util.errors import HarnessError, NetworkError
from torchmatrix.util.platforms import PLATFORM
from torchmatrix.util.units import MIB

LIBRARIES = "usr/lib64"
LOADER = PLATFORM.loader
LOCALES = "usr/lib/locale"
_MULTIARCH = f"{PLATFORM.machine}-linux-gnu"
_SEARCHED = ("lib64", "usr/lib64", f"lib/{_MULTIARCH}", f"usr/lib/{_MULTIARCH}")
# Red Hat's loader looks in lib64 and Debian's in the multiarch folder: both get the same one.
_LINKS = {
    "bin": "usr/bin",
    "sbin": "usr/bin",
    "lib": "usr/lib",
    "lib64": LIBRARIES,
    "usr/sbin": "bin",
    f"usr/lib/{_MULTIARCH}": "../lib64",
}
# Apptainer mounts on the last three only if they are there.
_FOLDERS = (LIBRARIES, LOCALES, "usr/bin", "tmp", "var/tmp", "cell", "dev", "proc", "sys")
# Programs that scripts call by their full path.
_IN_BIN = "awk bash cat cp date echo env false grep kill ls mkdir mv ps rm sed sleep tar true uname"

# Copies the files of an image's glibc into a folder.
ImageReader = Callable[[str, Path], None]


NO_BASE = Layer("base-none", "no base", lambda _root, _work: None)


def base_layer(glibc: Glibc, sources: Sources, read_image: ImageReader) -> Layer:
    """Return the layer of one glibc build. It is empty for a cell that runs in the user's image."""
    if glibc.whole_image:
        return NO_BASE

    def build(root: Path, work: Path) -> None:
        origin = _unpack(glibc, sources, read_image, work / "origin")
        folders = [glibc.host_folder] if glibc.host_folder else [origin / f for f in _SEARCHED]
        _assemble(root, origin, folders, work)

    key = digest(glibc.key, _recipe(), _FOLDERS, resources.data("layers"))[:16]
    return Layer(
        f"base-{glibc.version}-{key}", f"glibc {glibc.version}", build, glibc.download, 30 * MIB
    )


@functools.cache
def _recipe() -> list[str]:
    return sorted(file_digest(f) for f in resources.bundled("images").rglob("*") if f.is_file())


def _unpack(glibc: Glibc, sources: Sources, read_image: ImageReader, folder: Path) -> Path:
    folder.mkdir()
    if glibc.host_folder:
        return Path("/")
    if glibc.sysroot:
        sources.conda.extract(glibc.sysroot, folder)
        return folder / f"{PLATFORM.machine}-conda-linux-gnu" / "sysroot"
    if glibc.image:
        read_image(glibc.image, folder)
    archive = sources.ubuntu if glibc.from_ubuntu else sources.debian
    for deb in glibc.debs:
        with _files_of_package(archive.download(deb)) as files:
            extract_inside(files, folder)
    return folder


def _files_of_package(package: bytes) -> tarfile.TarFile:
    """Open a .deb. Ubuntu's are in Zstandard, for which python-debian would need a program."""
    from debian.arfile import ArError, ArFile

    if sys.version_info >= (3, 14):
        from compression import zstd
    else:
        from backports import zstd

    try:
        members = ArFile(fileobj=io.BytesIO(package)).getmembers()
        member = next(each for each in members if each.name.startswith("data.tar"))
        content = member.read()
        content = zstd.decompress(content) if member.name.endswith(".zst") else content
        return tarfile.open(fileobj=io.BytesIO(content))
    except (ArError, StopIteration, zstd.ZstdError, tarfile.TarError):
        raise NetworkError("a glibc package from the mirror is not a .deb file") from None


def extract_inside(archive: tarfile.TarFile, folder: Path) -> None:
    """Unpack an archive, without the links and files that would lead outside the folder.

    This is done by hand, since Debian 12's Python 3.11.2 has no extraction filters.
    """
    root = folder.resolve()
    for member in archive:
        path = root / member.name.lstrip("/")
        link = (path.parent if member.issym() else root) / member.linkname
        if not all(each.resolve().is_relative_to(root) for each in (path, link)):
            continue
        (path if member.isdir() else path.parent).mkdir(parents=True, exist_ok=True)
        if member.issym() and not path.is_symlink() and not path.exists():
            path.symlink_to(member.linkname)
        elif (member.isfile() or member.islnk()) and (content := archive.extractfile(member)):
            path.write_bytes(content.read())
            path.chmod(member.mode & 0o755 | 0o600)


def _first(folders: Iterable[Path], name: str) -> Path | None:
    return next((folder / name for folder in folders if (folder / name).exists()), None)


def _assemble(root: Path, origin: Path, library_folders: list[Path], work: Path) -> None:
    facts = resources.data("layers")
    shutil.copytree(resources.bundled("images") / "base" / "etc", root / "etc")
    for folder in _FOLDERS:
        (root / folder).mkdir(parents=True)
    for link, target in _LINKS.items():
        (root / link).symlink_to(target)
    programs = [origin / folder for folder in ("usr/bin", "usr/sbin", "sbin")]
    for name in facts["glibc"]["libraries"]:
        if found := _first(library_folders, name):
            shutil.copy(found, root / LIBRARIES / name)
    for name in facts["glibc"]["programs"]:
        if found := _first(programs, f"{name}.real") or _first(programs, name):
            shutil.copy(found, root / "usr/bin" / name)
    if not (root / LIBRARIES / LOADER).exists():
        raise HarnessError("the glibc package has no loader where one was expected")
    if converters := _first([*library_folders, origin / "usr/lib64"], "gconv"):
        shutil.copytree(converters, root / LIBRARIES / "gconv")
    _add_locale(root, origin, work)
    commands.check([root / "usr/bin/ldconfig", "-X", "-r", root], "index the base's libraries")
    # After ldconfig, which removes links that lead nowhere yet.
    for name in facts["python"]["system_libraries"]:
        (root / LIBRARIES / name).symlink_to(f"{paths.PYTHON}/lib/{name}")
    for name in _IN_BIN.split():
        (root / "usr/bin" / name).symlink_to(f"{paths.PYTHON}/bin/{name}")
    (root / "usr/bin/sh").symlink_to("bash")


def _add_locale(root: Path, origin: Path, work: Path) -> None:
    """Add the character types of C.UTF-8, and compile them if the glibc is too old to ship them."""
    shipped = [
        origin / folder / "locale" / name
        for folder in ("usr/lib", "usr/lib64", "lib64")
        for name in ("C.utf8", "C.UTF-8")
    ]
    types = _first(shipped, "LC_CTYPE")
    definitions = origin / "usr/share/i18n"
    if not types and (definitions / "charmaps/UTF-8.gz").exists():
        (work / "UTF-8").write_bytes(
            gzip.decompress((definitions / "charmaps/UTF-8.gz").read_bytes())
        )
        (work / "source").write_text('LC_CTYPE\ncopy "i18n"\nEND LC_CTYPE\n')
        loader: list[str | Path] = [root / LIBRARIES / LOADER, "--library-path", root / LIBRARIES]
        localedef = [
            f"{origin}/usr/bin/localedef",
            "-c",
            "-i",
            "./source",
            "-f",
            "./UTF-8",
            "./out",
        ]
        # It exits 1 over the categories that are left undefined.
        commands.run([*loader, *localedef], env={"I18NPATH": str(definitions)}, cwd=work)
        types = _first([work / "out"], "LC_CTYPE")
    if types:
        (root / LOCALES / "C.utf8").mkdir()
        shutil.copy(types, root / LOCALES / "C.utf8")
