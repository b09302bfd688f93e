"""Tells a pore or a vacuole, which lies within a cell's length and width, from the eye of a thread's loop."""

import numpy as np
from scipy import ndimage

_OUTSIDE = 1  # The first gap, since a body has a margin.
_WIDEST_PORE = 1 / 3  # Of the filled body's width. A wider hole is wider than the wall around it.


def without_pores(body: np.ndarray, taken: np.ndarray) -> np.ndarray:
    """The body with its holes filled, unless it is a looped thread. `taken` marks all objects."""
    filled = _filled(body)
    empty = filled & ~taken  # The place of a nucleus is no eye, however large it is.
    is_looped = empty.any() and _depth(empty) > _WIDEST_PORE * _depth(filled)
    return body if is_looped else filled


def has_any(body: np.ndarray) -> bool:
    return not np.array_equal(_filled(body), body)


def _filled(body: np.ndarray) -> np.ndarray:
    """SciPy's binary_fill_holes takes a pass for each step that the outside spreads."""
    return ndimage.label(~body)[0] != _OUTSIDE


def _depth(marks: np.ndarray) -> float:
    return float(ndimage.distance_transform_edt(marks).max())
