"""Fetch the glibc packages of Debian and of Ubuntu, from a mirror of each archive."""

import contextlib
import hashlib
import lzma
import re
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import TypedDict

from torchmatrix.environments.settings import Settings
from torchmatrix.environments.sources import http
from torchmatrix.environments.sources.metadata import WEEK, Metadata
from torchmatrix.util import commands
from torchmatrix.util.errors import NetworkError
from torchmatrix.util.platforms import PLATFORM
from torchmatrix.util.text import without_credentials

MIRROR_TIP = "name a Debian mirror in TORCHMATRIX_DEBIAN_MIRROR"
_LISTING = f"main/binary-{PLATFORM.debian}/Packages.xz"
_WANTED = re.compile(
    rb"^Package: (?:libc6|libc-bin|libc-gconv-modules-extra)\n(?:.+\n)+", re.MULTILINE
)


class DebFile(TypedDict):
    """The archive's record of one .deb file. `path` is relative to the mirror's root."""

    suite: str
    version: str
    path: str
    sha256: str
    size: int


class Debian:
    """This class reads Debian's archive, at the mirror that was set or else apt's first one."""

    title = "Debian"
    tip = MIRROR_TIP

    def __init__(self, settings: Settings, metadata: Metadata) -> None:
        self._settings = settings
        self.mirror = settings.debian_mirror or next(apt_mirrors(Path("/etc/apt")), None)
        self._metadata = metadata

    def glibc_files(self, suite: str) -> list[DebFile]:
        """Return the packages of a suite's glibc, or none if the mirror lacks the suite."""
        what = f"the glibc packages of {self.title} {suite}"
        return list(self._metadata.get(self._key(suite), WEEK, lambda: self._list(suite), what))

    def download(self, file: DebFile) -> bytes:
        """Download a package, check its hash and return its bytes."""
        content = self._get(file["path"], file["sha256"])
        if content is None:
            self._metadata.forget(self._key(file["suite"]))
            raise NetworkError(f"{self.title} has replaced {Path(file['path']).name}", "run again")
        return content

    def _key(self, suite: str) -> tuple[object, ...]:
        return self.title.lower(), without_credentials(str(self.mirror)), suite

    def _list(self, suite: str) -> list[DebFile]:
        from debian.deb822 import Packages, Release

        signed = self._get(f"dists/{suite}/InRelease")
        if signed is None:
            return []
        # A proxy's sign-in page, say, comes with the status 200 too.
        if b"SHA256:" not in signed:
            raise self._damaged(f"dists/{suite}/InRelease")
        release = Release(self._verified(signed))
        hashes = {entry["name"]: entry["sha256"] for entry in release.get("SHA256", [])}
        if _LISTING not in hashes:
            return []
        packed = self._get(f"dists/{suite}/{_LISTING}", hashes[_LISTING])
        try:
            return [
                DebFile(
                    suite=suite,
                    version=package["Version"].partition("-")[0],
                    path=package["Filename"],
                    sha256=package["SHA256"],
                    size=int(package["Size"]),
                )
                for package in map(Packages, _WANTED.findall(lzma.decompress(packed or b"")))
            ]
        except (lzma.LZMAError, KeyError, ValueError):
            raise self._damaged(f"dists/{suite}/{_LISTING}") from None

    def _damaged(self, path: str) -> NetworkError:
        return NetworkError(f"the {self.title} mirror has no usable {path}", self.tip)

    def _verified(self, signed: bytes) -> bytes:
        """Return a release file's content, or empty bytes if the host knows none of its keys.

        Mirrors are often plain HTTP, so on those the signature is checked wherever the host can do
        so.
        """
        keyring = Path(f"/usr/share/keyrings/{self.title.lower()}-archive-keyring.gpg")
        if str(self.mirror).startswith("https:") or not (keyring.exists() and shutil.which("gpgv")):
            return signed
        with tempfile.NamedTemporaryFile() as file:
            file.write(signed)
            file.flush()
            checked = commands.run(
                ["gpgv", "--status-fd=2", "--output=-", f"--keyring={keyring}", file.name]
            )
        # A release is signed by several keys, of which an older host knows only some.
        if "[GNUPG:] VALIDSIG" in checked.err:
            return checked.out.encode()
        if "[GNUPG:] NO_PUBKEY" in checked.err and "[GNUPG:] BADSIG" not in checked.err:
            return b""
        raise NetworkError(f"the {self.title} mirror's release file has a bad signature", self.tip)

    def _get(self, path: str, sha256: str | None = None) -> bytes | None:
        what = f"the {self.title} mirror at {self.mirror}"
        with http.session(self._settings, what, self.tip) as client:
            response = client.get(f"{str(self.mirror).rstrip('/')}/{path}")
            if response.status_code == 404:
                return None
            response.raise_for_status()
        if sha256 and hashlib.sha256(response.content).hexdigest() != sha256:
            raise NetworkError(
                f"{path} from the {self.title} mirror has the wrong hash", "run again"
            )
        return response.content


class Ubuntu(Debian):
    """This class reads Ubuntu's archive, which is laid out as Debian's is.

    The mirror is the one that was set, else Ubuntu's own.
    """

    title = "Ubuntu"
    tip = "name an Ubuntu mirror in TORCHMATRIX_UBUNTU_MIRROR"

    def __init__(self, settings: Settings, metadata: Metadata) -> None:
        super().__init__(settings, metadata)
        self.mirror = settings.ubuntu_mirror


def apt_mirrors(apt: Path) -> Iterator[str]:
    """Yield the addresses in apt's sources that hold Debian's main archive."""
    for path in (apt / "sources.list", *sorted(apt.glob("sources.list.d/*"))):
        if path.suffix not in (".list", ".sources"):
            continue
        with contextlib.suppress(OSError):
            text = re.sub(r"#.*", "", path.read_text(errors="replace"))
            # Vendors' repositories end in /debian too, but lie deeper or have no "main".
            for entry in text.split("\n\n" if path.suffix == ".sources" else "\n"):
                if "main" in entry.split():
                    yield from re.findall(r"https?://[^\s/]+/debian(?=/?\s)", entry)
