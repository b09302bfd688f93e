"""Measures objects. Those of about one size are stacked, and measured together."""

import collections
import dataclasses
import math
from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from microseg_jax.analysis import shapes

Boxes = dict[int, tuple[slice, slice]]  # By the object's number.

_SIZE_STEP = 8  # Boxes are padded to a multiple of this, so that few kinds of stack are needed.
_STACK_PIXELS = 500_000  # A stack stays in the processor's cache.


@dataclasses.dataclass(frozen=True)
class Measurement:
    """One row of objects.csv. Sizes are in `unit`, and area in its square; the centroid is always in pixels."""

    object: int
    area: float
    perimeter: float
    length: float
    width: float
    unit: str
    centroid_x: float
    centroid_y: float
    circularity: float
    confidence: float
    touches_border: bool
    class_name: str | None = None  # The column `class`, which is a reserved word in Python.
    class_confidence: float | None = None


def measure(
    labels: np.ndarray, probability: np.ndarray, pixel_size: float | None = None, confidence: np.ndarray | None = None
) -> list[Measurement]:
    """Without a `confidence` for each object, that is its mean probability."""
    rows: list[Measurement] = []
    for shape, boxes in _stacks(labels):
        if confidence is None:
            sure = np.array([probability[box].mean(dtype=float, where=labels[box] == n) for n, box in boxes.items()])
        else:
            sure = confidence[np.array(list(boxes)) - 1]
        rows += _measure_stack(labels, sure, pixel_size, shape, boxes)
    return sorted(rows, key=lambda row: row.object)


def unbiased_count(labels: np.ndarray) -> float:
    """As in a counting chamber, an object on a side is shared with the next field, and one in a corner with three."""
    shares = np.ones(labels.max(initial=0) + 1)
    for opposite_sides in ((labels[0], labels[-1]), (labels[:, 0], labels[:, -1])):
        touched = sum(np.bincount(side, minlength=len(shares)) > 0 for side in opposite_sides)
        shares *= 1 - touched / 2
    return float(shares[1:].sum())


def _stacks(labels: np.ndarray) -> Iterator[tuple[tuple[int, ...], Boxes]]:
    """A shape with room for a margin, and some boxes that fit it."""
    by_shape = collections.defaultdict(list)
    for number, box in enumerate(ndimage.find_objects(labels), start=1):
        if box:
            shape = tuple(math.ceil((side.stop - side.start + 2) / _SIZE_STEP) * _SIZE_STEP for side in box)
            by_shape[shape].append((number, box))
    for shape, boxes in by_shape.items():
        count = max(_STACK_PIXELS // math.prod(shape), 1)
        for start in range(0, len(boxes), count):
            yield shape, dict(boxes[start : start + count])


def _measure_stack(
    labels: np.ndarray, confidence: np.ndarray, pixel_size: float | None, shape: tuple[int, ...], boxes: Boxes
) -> Iterator[Measurement]:
    bodies, taken = np.zeros((2, len(boxes), *shape), bool)
    for index, (number, box) in enumerate(boxes.items()):
        seen = labels[box]
        place = np.s_[index, 1 : 1 + seen.shape[0], 1 : 1 + seen.shape[1]]
        bodies[place], taken[place] = seen == number, seen
    area, y, x = shapes.areas_and_centres(bodies)
    perimeter = shapes.perimeters(bodies)
    if shapes.is_huge(*seen.shape):  # Then it is alone in its stack.
        length, width = shapes.coarse_length_and_width(bodies[place], taken[place])
    else:
        length, width = shapes.lengths_and_widths(bodies, taken)
    top, left, bottom, right = np.array([(v.start, h.start, v.stop, h.stop) for v, h in boxes.values()]).T
    step = float(pixel_size or 1)
    columns = (  # In the order of Measurement's fields.
        np.array(list(boxes)),
        area * step**2,
        perimeter * step,
        length * step,
        width * step,
        np.full(len(boxes), "um" if pixel_size else "px"),
        left + x - 1,
        top + y - 1,
        np.minimum(4 * math.pi * area / perimeter**2, 1),
        confidence,
        (top == 0) | (left == 0) | (bottom == labels.shape[0]) | (right == labels.shape[1]),
    )
    return map(Measurement, *(column.tolist() for column in columns), strict=True)
