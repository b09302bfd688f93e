"""Tells a pore or a vacuole, which lies within a cell's length and width, from the eye of a thread's loop."""

import numpy as np
from scipy import ndimage

_OUTSIDE = 1  # The first gap, since a body has a margin.
_WIDEST_PORE = 1 / 3  # Of the filled body's width. A wider hole is wider than the wall around it.


def without_pores(bodies: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """Fills the holes of each body [N,H,W], unless it is a looped thread. `taken` marks all objects."""
    solid = bodies.copy()
    entries = np.count_nonzero(bodies[:, :, 1:] > bodies[:, :, :-1], axis=(1, 2))
    for index in np.flatnonzero(entries > bodies.any(2).sum(1)):  # A row through a hole enters the body twice.
        filled = _filled(bodies[index])
        empty = filled & ~taken[index]  # The place of a nucleus is no eye, however large it is.
        if not empty.any() or _depth(empty) <= _WIDEST_PORE * _depth(filled):
            solid[index] = filled
    return solid


def has_any(body: np.ndarray) -> bool:
    return not np.array_equal(_filled(body), body)


def _filled(body: np.ndarray) -> np.ndarray:
    """SciPy's binary_fill_holes takes a pass for each step that the outside spreads."""
    return ndimage.label(~body)[0] != _OUTSIDE


def _depth(marks: np.ndarray) -> float:
    return float(ndimage.distance_transform_edt(marks).max())
