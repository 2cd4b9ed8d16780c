"""Define the version of the JSON that commands print. Adding a key does not raise the version."""

FORMAT = 1
