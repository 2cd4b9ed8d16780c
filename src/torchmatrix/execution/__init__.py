"""This package schedules, runs and judges trials, and bakes cells into images."""
