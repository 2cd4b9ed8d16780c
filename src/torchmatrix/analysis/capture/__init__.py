"""Making stack files from an environment or from pasted text, and using them in place of axes."""
