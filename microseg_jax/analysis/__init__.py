"""What `predict` makes of objects: measurements, the results folder and its tables."""
