"""Distances between two masks' outlines, equal to MedPy's `asd` and `hd95`.

A search among the outline pixels replaces MedPy's three distance transforms of the whole frame.
"""

import math

import numpy as np
from scipy import spatial


def surface_distances(predicted: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """The mean distance from the prediction's outline to the truth's, and the 95th percentile of both ways.

    In pixels, for masks [H,W] or stacks [N,H,W]. One empty mask scores the image's diagonal, and two score 0.
    """
    if not (predicted.any() and truth.any()):
        worst = math.hypot(*truth.shape[-2:]) if predicted.any() or truth.any() else 0.0
        return worst, worst
    outlines = _outline(predicted), _outline(truth)
    forward, backward = _distances(*outlines), _distances(*outlines[::-1])
    return float(forward.mean()), float(np.percentile(np.concatenate([forward, backward]), 95))


def _outline(mask: np.ndarray) -> np.ndarray:
    """The pixels with a face toward the background or the border."""
    inside = np.zeros_like(mask)
    core = (slice(1, -1),) * mask.ndim
    inside[core] = True
    for axis in range(mask.ndim):
        for side in (slice(None, -2), slice(2, None)):
            inside[core] &= mask[(*core[:axis], side, *core[axis + 1 :])]
    return mask & ~inside


def _distances(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    def points(mask: np.ndarray) -> np.ndarray:
        return np.transpose(np.unravel_index(np.flatnonzero(mask), mask.shape))

    apart = spatial.KDTree(points(target), balanced_tree=False).query(points(source & ~target))[0]
    return np.concatenate([apart, np.zeros(np.count_nonzero(source & target))])
