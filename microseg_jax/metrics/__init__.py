"""Scores of a prediction against the truth, in NumPy."""
