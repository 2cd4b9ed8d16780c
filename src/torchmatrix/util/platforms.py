"""Name the platform that cells are made for, as each outside tool spells it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Platform:
    """An operating system on one architecture."""

    # What `platform.system` and `platform.machine` return. Wheel tags use the machine too.
    system: str
    machine: str
    # What prose and `ldconfig -p` call the architecture.
    title: str
    # What Debian and container images call it.
    debian: str
    conda_subdir: str
    # The file name of glibc's dynamic loader.
    loader: str


PLATFORM = Platform("Linux", "x86_64", "x86-64", "amd64", "linux-64", "ld-linux-x86-64.so.2")
