"""Labelled images, from a folder to training batches."""
