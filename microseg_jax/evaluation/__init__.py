"""The commands `evaluate` and `score`."""
