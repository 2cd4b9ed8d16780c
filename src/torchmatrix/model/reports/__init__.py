"""The types of what commands report. Each field is a key of the command's JSON."""
