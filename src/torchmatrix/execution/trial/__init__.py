"""Running jobs in their cells, and judging what happened."""
