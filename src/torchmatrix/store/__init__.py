"""Where trials, results and runs are kept."""

from torchmatrix.store.records import DEFAULT_RESULTS, Store, as_stored

__all__ = ["DEFAULT_RESULTS", "Store", "as_stored"]
