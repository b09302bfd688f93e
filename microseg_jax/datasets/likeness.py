"""Tells whether an image is one that was seen before."""

import collections
import hashlib
from collections.abc import Collection, Sequence

import numpy as np

_WHOLE = (0.0, 0.0, 1.0, 1.0)


def mark(pixels: np.ndarray) -> str:
    """A short text that stands for an image, whatever its name and format."""
    return hashlib.sha256(np.ascontiguousarray(pixels).data).hexdigest()[:16]


def digest_of(text: str) -> str:
    """The part of a mark that only the very same pixels share."""
    return text[:16]


def of_part(whole: str, window: tuple[slice, slice], shape: tuple[int, int]) -> str:
    """The mark of a window of the image that `whole` marks. It matches whatever overlaps it in that image."""
    (rows, columns), (height, width) = window, shape
    box = rows.start / height, columns.start / width, rows.stop / height, columns.stop / width
    return f"{whole}@{','.join(f'{edge:.4g}' for edge in box)}"


def among(marks: Sequence[str], seen: Collection[str]) -> list[bool]:
    """For each mark, whether its image is a copy of one of those that `seen` marks."""
    boxes = collections.defaultdict(list)
    for digest, box in map(_parse, seen):
        boxes[digest].append(box)
    return [any(_overlap(box, other) for other in boxes[digest]) for digest, box in map(_parse, marks)]


def _parse(text: str) -> tuple[str, tuple[float, ...]]:
    digest, _, box = text.partition("@")
    return digest, tuple(map(float, box.split(","))) if box else _WHOLE


def _overlap(a: tuple[float, ...], b: tuple[float, ...]) -> bool:
    return all(max(a[axis], b[axis]) < min(a[axis + 2], b[axis + 2]) for axis in (0, 1))
