"""Read the folder of a virtual environment or a conda environment, without running its Python."""

import json
import re
from pathlib import Path

from torchmatrix.environments.lists import addresses, conda_specs
from torchmatrix.environments.lists.files import ListFile
from torchmatrix.environments.lists.installed import read_installed
from torchmatrix.environments.lists.problems import left_out, noting, other_platform, reading
from torchmatrix.model.package_list import CondaListed, Listed, PackageList
from torchmatrix.model.results import NotHonoured
from torchmatrix.util.errors import UsageError
from torchmatrix.util.files import read_text

_RECORDS = (".dist-info", ".egg-info", ".egg", ".egg-link")


def read_folder(folder: ListFile) -> PackageList:
    """Return all that is installed in an environment. What conda installed is in `conda` only."""
    root = folder.path
    if (root / "Lib/site-packages").is_dir() and not (root / "bin").is_dir():
        raise other_platform(folder.name, "Windows")
    sites = sorted({path.resolve() for path in root.glob("lib*/python3*/site-packages")})
    if not sites and not (root / "conda-meta").is_dir():
        raise UsageError(
            f"{folder.name} is a folder, but not that of a Python or conda environment",
            "name the folder that has pyvenv.cfg or conda-meta, such as .venv, or a lock file",
        )
    conda, owned = _conda_packages(folder)
    settings = _settings(root)
    python = _python(settings, sites)
    if python:
        own = "python" + ".".join(python.split(".")[:2])
        sites = [site for site in sites if site.parent.name.rstrip("t") == own] or sites
    packages: dict[str, Listed] = {}
    unread: list[NotHonoured] = []
    for record in sorted(p for site in sites for p in site.iterdir() if p.suffix in _RECORDS):
        if record.name in owned:
            continue
        with noting(unread, record.name):
            try:
                package = read_installed(record)
            except addresses.MissingPath as error:
                package = error.from_index(record.name, unread)
            _check_platform(record, folder.name)
            if packages.setdefault(package.name, package) != package:
                unread.append(left_out(record.name, "the package is recorded twice"))
    if settings.get("include-system-site-packages", "").lower() == "true":
        why = "the packages of the Python that it was made from are not read"
        unread.append(left_out("include-system-site-packages = true", why))
    listed = PackageList(folder.name, tuple(packages.values()), python=python, unread=tuple(unread))
    return conda_specs.with_conda(listed, conda) if conda else listed


def _conda_packages(folder: ListFile) -> tuple[list[CondaListed], set[str]]:
    """Return conda's packages, and the names of what they put into site-packages."""
    packages, owned = [], set()
    for file in sorted(folder.path.glob("conda-meta/*.json")):
        with reading(str(file), "record of conda"):
            record = json.loads(read_text(file))
            conda_specs.check_subdir(record.get("subdir", "noarch"), folder.name)
            channel = (record.get("url") or "").rpartition("/")[0] or record.get("channel")
            packages.append(
                conda_specs.exact(record["name"], record["version"], record["build"], channel)
            )
            owned |= set(re.findall(r"site-packages/([^/\n]+)", "\n".join(record.get("files", ()))))
    return packages, owned


def _settings(root: Path) -> dict[str, str]:
    text = read_text(root / "pyvenv.cfg") if (root / "pyvenv.cfg").is_file() else ""
    return dict(re.findall(r"(?m)^([\w-]+) *= *(.*?) *$", text))


def _python(settings: dict[str, str], sites: list[Path]) -> str | None:
    named = [settings.get("version_info", ""), settings.get("version", "")]
    found = re.search(r"3\.\d+(\.\d+)?", " ".join([*named, *(site.parent.name for site in sites)]))
    return found[0] if found else None


def _check_platform(record: Path, list_name: str) -> None:
    if (wheel := record / "WHEEL").is_file():
        tags = re.findall(r"(?m)^Tag: *(\S+)", read_text(wheel))
        addresses.check_wheels([f"{tag}.whl" for tag in tags], list_name)
