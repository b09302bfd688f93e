"""From an image to its objects, with a saved model."""
