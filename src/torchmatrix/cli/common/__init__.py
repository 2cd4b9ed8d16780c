"""What several commands share: their options, their output and their progress."""
