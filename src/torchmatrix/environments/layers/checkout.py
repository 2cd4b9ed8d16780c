"""Lay out the files of a git axis's layer, and list what a cell's probe has to import from it."""

import json
import mmap
import re
from collections.abc import Iterator
from pathlib import Path

from torchmatrix.environments.layers.packages import SITE
from torchmatrix.environments.resolve.checkouts import Checkout

_LISTS = "_torchmatrix_git"
_NOT_PACKAGES = ("setup", "conftest", "test", "tests", "examples", "docs", "scripts", "tools")


def place_source(checkout: Checkout, source: Path, root: Path) -> None:
    """Move a source tree into a layer, to be imported as it is."""
    site, name = root / SITE, f"_git_{checkout.repository.name}"
    site.mkdir()
    source.rename(site / name)
    folders = [folder for folder in (f"{name}/src", name) if (site / folder).is_dir()]
    (site / f"{name}.pth").write_text("".join(f"{folder}\n" for folder in folders))
    tops = {
        top for folder in folders for top in _tops(site / folder) if (site / folder / top).is_dir()
    }
    _write_list(checkout, site, list(checkout.imports), tops)


def check_compiled(checkout: Checkout, root: Path) -> str | None:
    """Record what was compiled into an installed wheel. Return the problem if too little was."""
    site = root / SITE
    libraries = sorted(site.rglob("*.so"))
    compiled = [module for library in libraries if (module := _module(library, site))]
    _write_list(checkout, site, [*checkout.imports, *compiled], set(_tops(site)))
    if missing := [name for name in checkout.repository.modules or () if name not in compiled]:
        return f"the build came out without the compiled module {', '.join(missing)}"
    if checkout.must_compile and not libraries:
        return (
            "the build came out Python-only, though the repository has native source; "
            "give its switch in env or options, or set modules = []"
        )
    return None


def _module(library: Path, site: Path) -> str | None:
    """Return the import name of a shared library, or None if it is not a Python module."""
    name = library.name.partition(".")[0]
    if not library.stat().st_size:
        return None
    with library.open("rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as content:
        is_module = content.find(f"PyInit_{name}".encode()) >= 0
    return ".".join([*library.parent.relative_to(site).parts, name]) if is_module else None


def _tops(folder: Path) -> Iterator[str]:
    for entry in folder.iterdir():
        found = re.fullmatch(r"(\w+)(\.py|\..*so)?", entry.name)
        if (
            found
            and (found[2] or (entry / "__init__.py").exists())
            and found[1] not in _NOT_PACKAGES
        ):
            yield found[1]


def _write_list(checkout: Checkout, site: Path, imports: list[str], tops: set[str]) -> None:
    tops |= {module.partition(".")[0] for module in imports}
    (site / _LISTS).mkdir()
    listed = {"imports": list(dict.fromkeys(imports)), "modules": sorted(tops)}
    (site / _LISTS / checkout.repository.name).write_text(json.dumps(listed))
