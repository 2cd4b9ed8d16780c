"""From what was asked to exactly what will be installed."""
