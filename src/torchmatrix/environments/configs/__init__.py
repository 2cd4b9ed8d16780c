"""This package reads the user's pip, uv and conda settings that say where packages come from."""
