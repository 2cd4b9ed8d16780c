"""This package turns what was asked for into exactly what will be installed."""
