"""The code that formats runs, plans and single results for people and for other programs."""
