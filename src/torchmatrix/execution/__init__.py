"""Running one trial and judging it: scheduling, executors, runtimes, and baking images."""
