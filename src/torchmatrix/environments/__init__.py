"""Making the environment of a cell: finding releases, locking them, and building layers."""
