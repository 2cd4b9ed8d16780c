"""The `fetch` command, which downloads what a later command needs while there is a network."""
