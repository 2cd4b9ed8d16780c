"""Saying why a run failed: the kind of failure, and the line at its root."""

from torchmatrix.diagnose.classify import Diagnosis, classify

__all__ = ["Diagnosis", "classify"]
