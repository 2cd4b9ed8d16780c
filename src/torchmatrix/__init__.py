"""A version-compatibility matrix for the PyTorch GPU stack."""
