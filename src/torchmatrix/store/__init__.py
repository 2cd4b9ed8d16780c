"""The result store, which keeps trials, results and runs."""

from torchmatrix.store.records import DEFAULT_RESULTS, Store, as_stored

__all__ = ["DEFAULT_RESULTS", "Store", "as_stored"]
