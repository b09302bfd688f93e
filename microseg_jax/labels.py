"""Instance labels, which both the data and the scores need."""

import numpy as np
import skimage.measure


def instances(labels: np.ndarray) -> np.ndarray:
    """Instance labels as they are, or a boolean mask's 8-connected parts."""
    return skimage.measure.label(labels) if labels.dtype == bool else labels
