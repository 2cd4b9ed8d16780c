"""The version of the JSON that commands print. A new key does not raise it."""

FORMAT = 1
