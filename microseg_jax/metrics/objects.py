"""Scores that count whole organisms, and the attributes that a mask's objects give its image."""

from typing import NamedTuple

import numpy as np

ATTRIBUTES = ("multiple_objects", "small_object", "out_of_view")
_SMALL = 0.001  # Of the frame.


class Matches(NamedTuple):
    matched: int
    predicted: int
    true: int


def match(predicted: np.ndarray, truth: np.ndarray) -> Matches:
    """Pairs instances one to one at an IoU of 0.5 or more."""
    marked = (predicted > 0) | (truth > 0)
    ours, theirs = predicted[marked].astype(np.int64), truth[marked].astype(np.int64)
    our_areas, their_areas = np.bincount(ours, minlength=1), np.bincount(theirs, minlength=1)
    pairs, shared = np.unique((ours * len(their_areas) + theirs)[(ours > 0) & (theirs > 0)], return_counts=True)
    ours, theirs = np.divmod(pairs, len(their_areas))
    good = 3 * shared >= our_areas[ours] + their_areas[theirs]
    # An object has two partners only when they halve it exactly, and then one of them goes unmatched.
    matched = len(set(ours[good])) + len(set(theirs[good])) - int(good.sum())
    return Matches(matched, int(np.count_nonzero(our_areas[1:])), int(np.count_nonzero(their_areas[1:])))


def attributes(truth: np.ndarray) -> list[str]:
    areas = np.unique(truth[truth > 0], return_counts=True)[1]
    holds = (len(areas) > 1, (areas < _SMALL * truth.size).any(), truth[[0, -1]].any() or truth[:, [0, -1]].any())
    return [attribute for attribute, held in zip(ATTRIBUTES, holds, strict=True) if held]
