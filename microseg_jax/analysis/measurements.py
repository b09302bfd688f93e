"""Measures objects."""

import dataclasses
import math
from typing import Any

import numpy as np
import skimage
from scipy import ndimage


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


def measure(labels: np.ndarray, probability: np.ndarray, pixel_size: float | None = None) -> list[Measurement]:
    step = pixel_size or 1.0
    rows = []
    for region in skimage.measure.regionprops(labels, cache=False):
        body = region.image
        top, left, bottom, right = region.bbox
        area, perimeter = np.count_nonzero(body), float(skimage.measure.perimeter_crofton(body))
        length, width = _length_and_width(body)
        y, x = ndimage.center_of_mass(body)
        rows.append(
            Measurement(
                object=region.label,
                area=float(area * step**2),
                perimeter=perimeter * step,
                length=length * step,
                width=width * step,
                unit="um" if pixel_size else "px",
                centroid_x=float(left + x),
                centroid_y=float(top + y),
                circularity=float(min(4 * math.pi * area / perimeter**2, 1)),
                confidence=float(probability[region.slice][body].mean()),
                touches_border=min(top, left) == 0 or bottom == labels.shape[0] or right == labels.shape[1],
            )
        )
    return rows


def _coarsened(body: np.ndarray) -> tuple[np.ndarray, int]:
    """At most a megapixel of a body, with a margin of background, and the stride that was taken."""
    stride = math.ceil(math.sqrt(body.size / 1e6))
    coarse = skimage.measure.block_reduce(body, stride, np.any) if stride > 1 else body
    return np.pad(coarse, 1), stride


def _length_and_width(body: np.ndarray) -> tuple[float, float]:
    """The length along the body, and the diameter of the largest circle inside it."""
    body, stride = _coarsened(body)
    depth = ndimage.distance_transform_edt(body)
    width = max(2 * depth.max() - 0.5, 1.0) if depth.max() > 1 else 1.0
    points = np.argwhere(body)
    centred = points - points.mean(0)
    across, length = np.ptp(centred @ np.linalg.eigh(centred.T @ centred)[1], axis=0) + 1
    if across > 1.15 * width + 2:  # Bent, so the straight extent falls short. Area over width is right for a ring.
        length = max(length, _centre_line_length(depth), len(points) / width)
    return float(length * stride), float(min(width, length) * stride)


def _centre_line_length(depth: np.ndarray) -> float:
    """From tip to tip through the middle, the tips being the two points farthest apart within the body."""
    inside = depth > 0

    def farthest(start: Any) -> tuple[Any, ...]:
        distances, _ = skimage.graph.MCP_Geometric(np.where(inside, 1.0, -1)).find_costs([start])
        return np.unravel_index(np.where(np.isfinite(distances), distances, -1).argmax(), depth.shape)

    head = farthest(np.unravel_index(depth.argmax(), depth.shape))
    costs = np.where(inside, 1 / np.maximum(depth, 1), -1)
    path = np.array(skimage.graph.route_through_array(costs, head, farthest(head))[0], float)
    # Chords about a radius long, because single pixel steps zigzag.
    corners = np.linspace(0, len(path) - 1, 2 + int(len(path) / max(1.5 * depth.max(), 6))).round().astype(int)
    return float(np.linalg.norm(np.diff(path[corners], axis=0), axis=1).sum() + 1)
