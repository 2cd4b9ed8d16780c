"""The read-only folders that a cell is composed of, each made once and cached by content."""
