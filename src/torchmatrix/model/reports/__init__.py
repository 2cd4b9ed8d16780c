"""The typed reports of a plan, a bisect and an upgrade. Each field is a key of its JSON."""
