"""This package runs jobs in their cells and judges what happened."""
