"""The records that every stage shares: locks, trials, results and runs."""
