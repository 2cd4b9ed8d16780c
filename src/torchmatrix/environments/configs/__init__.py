"""The user's settings for pip, uv and conda, as far as they say where packages come from."""
