"""This package reads what was asked for (axes, workloads and rules) from a definition and flags.

A noxfile lists cells before anything is installed, so this package imports only the standard
library and `packaging`, which nox brings.
"""
