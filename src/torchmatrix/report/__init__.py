"""Showing runs, plans and single results."""
