"""The questions that are asked of many trials, and the check of each answer."""
