"""From a saved model and an image to a mask, measurements and scores."""
