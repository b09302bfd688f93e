"""Tells whether an image is one that was seen before."""

import hashlib
from collections.abc import Collection, Sequence

import numpy as np


def mark(pixels: np.ndarray) -> str:
    """A short text that stands for an image, whatever its name and format."""
    return hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest()[:16]


def among(marks: Sequence[str], seen: Collection[str]) -> list[bool]:
    """For each mark, whether its image is a copy of one of those that `seen` marks."""
    known = set(seen)
    return [each in known for each in marks]
