"""Read whole environments: freezes, lock files, conda files and the folders of environments."""

import tomllib

from torchmatrix.environments.lists import conda_environment, requirements, uv_lock
from torchmatrix.environments.lists.files import is_list_spelling, locate
from torchmatrix.environments.lists.problems import reading
from torchmatrix.model.package_list import PackageList

__all__ = ["is_list_spelling", "read_list"]


def read_list(spelled: str) -> PackageList | None:
    """Read the package list at a path or at REV:PATH, or return None for any other text."""
    file = locate(spelled)
    text = file.text()
    if "\n[[package]]" in text:
        with reading(file.name, "uv.lock"):
            return uv_lock.read_uv_lock(file, tomllib.loads(text))
    if conda_environment.is_environment_file(file, text):
        with reading(file.name, "conda environment file"):
            return conda_environment.read_environment_file(file, text)
    if requirements.is_requirements(file, text):
        return requirements.read_requirements(file, requirements.logical_lines(text))
    return None
