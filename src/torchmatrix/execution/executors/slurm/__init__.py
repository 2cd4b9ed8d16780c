"""This package runs trials as Slurm jobs.

On the login node `runner` makes the layers, learns from `sites` what the nodes are like, and hands
orders to the `queue`. On a node, `worker` runs one order and leaves a report in the `spool`.
"""
