"""Comparing workloads before and after a change: `upgrade` runs both, `compare` reads two runs.

`sorting` classifies each workload as regressed, fixed and so on. `document` draws the overall
verdict, and has it checked by `analysis.verdict_checks.upgrade`.
"""
