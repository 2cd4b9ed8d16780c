"""A package index, a conda channel and a set of glibcs that exist only in memory."""

import datetime
from types import SimpleNamespace

from packaging.version import Version

from torchmatrix.environments.sources.glibc import Glibc
from torchmatrix.environments.sources.index import Release

PYTHONS = ("3.8.20", "3.9.19", "3.10.3", "3.10.14", "3.11.9", "3.12.4", "3.13.1")
GLIBCS = ("2.17", "2.28", "2.34")


def release(version, date="2024-01-01", pythons=None, glibc=17, yanked=False):
    """Return a release with a wheel for each minor in `pythons`, or else one pure wheel."""
    tags = ["py3-none-any"]
    if pythons is not None:
        tags = [f"cp3{minor}-cp3{minor}-manylinux_2_{glibc}_x86_64" for minor in pythons]
    wheels = tuple((f"package-{version}-{tag}.whl", None) for tag in tags)
    day = date and datetime.date.fromisoformat(date)
    return Release(Version(version), wheels, has_wheels=True, yanked=yanked, date=day)


class Index:
    """Releases in `unseen` appear only when a page is read afresh, like a recent upload."""

    listings = ("the only one",)

    def __init__(self, packages):
        self.packages = packages
        self.unseen = {}

    def releases(self, name, *, fresh=False):
        found = [*self.packages.get(name, ()), *(self.unseen.get(name, ()) if fresh else ())]
        return {each.version: each for each in found}

    def read_on(self, names):
        return []


def sources_with(packages):
    """Return a stand-in for `Sources` whose index has these lists of releases, by name."""
    glibcs = {Version(text): Glibc(Version(text), text) for text in GLIBCS}
    return SimpleNamespace(
        index=Index(packages),
        torch_index=SimpleNamespace(variants=lambda nightly: ["11.8", "12.1", "12.4"]),
        conda=SimpleNamespace(builds=lambda name: list(map(Version, PYTHONS))),
        glibcs=SimpleNamespace(
            versions=lambda: list(glibcs), find=glibcs.get, lack_of_source=lambda version: None
        ),
        settings=SimpleNamespace(offline=False, links=()),
    )
