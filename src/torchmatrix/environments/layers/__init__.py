"""This package builds the read-only folders of a cell, each made once and cached by content."""
