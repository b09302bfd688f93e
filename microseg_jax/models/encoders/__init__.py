"""Feature extractors that every network accepts, and their ImageNet weights."""
