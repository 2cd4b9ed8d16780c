"""The Python API, whose names `torchmatrix` exports. The commands and the service use it too."""
