"""What was asked for: axes, workloads and rules, from a definition file and flags.

A noxfile lists cells before anything is installed, so this package imports only the standard
library and `packaging`, which nox brings.
"""
