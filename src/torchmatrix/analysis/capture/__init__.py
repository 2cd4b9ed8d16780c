"""Stack files: made from an environment or from pasted text, and used in place of axes."""
