"""What every file that people write goes through: its text, and the shape of its TOML."""
