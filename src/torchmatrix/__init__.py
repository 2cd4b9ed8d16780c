"""A version-compatibility matrix for the PyTorch GPU stack."""

from torchmatrix.util import old_paths as _old_paths

_old_paths.install()
