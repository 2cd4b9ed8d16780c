"""This package holds small general tools, which know nothing of stacks or trials."""
