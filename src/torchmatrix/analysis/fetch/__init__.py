"""`fetch`: everything that a later command would download, gathered while there is a network."""
