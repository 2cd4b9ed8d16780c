"""Before against after: an upgrade that is run, and two runs that were."""
