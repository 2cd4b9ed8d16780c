"""Small general tools, which know nothing of stacks or trials."""
