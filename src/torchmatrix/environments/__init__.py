"""This package makes a cell's environment: it finds releases, locks them, and builds layers."""
