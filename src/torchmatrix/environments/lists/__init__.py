"""Read whole environments: freezes, lock files, conda files and the folders of environments."""

from torchmatrix.environments.lists.files import is_list_spelling
from torchmatrix.environments.lists.kinds import read_list
from torchmatrix.environments.lists.script import script_list

__all__ = ["is_list_spelling", "read_list", "script_list"]
