"""The geometry of many bodies at once. `bodies` is bool [N,H,W], each with a margin of background."""

import math
from typing import Any

import numpy as np
from scipy import ndimage
from skimage.graph import MCP_Geometric, route_through_array
from skimage.measure import block_reduce

from microseg_jax.analysis import holes, pieces

_SMALL_SIDE = 128  # Up to here, squared distances fit 16 bits and trying every column beats SciPy's transform.
_FINEST_PIXELS = 1e6  # A larger box is coarsened before its length and width are taken.
_THIN = 64  # Coarse pixels. A greater width is right to a few percent.


def perimeters(bodies: np.ndarray) -> np.ndarray:
    """Crofton's estimate: how often lines in four directions enter the body."""

    def entries(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return _count(after > before)

    straight = entries(bodies[:, :-1], bodies[:, 1:]) + entries(bodies[:, :, :-1], bodies[:, :, 1:])
    diagonal = entries(bodies[:, :-1, :-1], bodies[:, 1:, 1:]) + entries(bodies[:, :-1, 1:], bodies[:, 1:, :-1])
    return math.pi / 4 * (straight + diagonal / math.sqrt(2))


def areas_and_centres(bodies: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pixels of each body, and its centre's row and column."""
    rows, columns = (np.einsum(f"nyx->n{axis}", bodies.view(np.uint8), dtype=np.int32) for axis in "yx")
    areas = rows.sum(1)
    return areas, rows @ np.arange(rows.shape[1]) / areas, columns @ np.arange(columns.shape[1]) / areas


def is_huge(height: int, width: int) -> bool:
    return height * width > _FINEST_PIXELS


def coarse_length_and_width(body: np.ndarray, taken: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `lengths_and_widths`, for one huge body [H,W]."""
    stride = math.ceil(math.sqrt(body.size / _FINEST_PIXELS))
    coarse, coarse_taken = (block_reduce(marks, stride, np.any) for marks in (body, taken))
    length, width = lengths_and_widths(_stacked(coarse), _stacked(coarse_taken))
    if width[0] > _THIN:
        return length * stride, width * stride
    # Coarsening has thickened it, so its width is taken from the pixels around its deepest point.
    deepest = ndimage.maximum_position(ndimage.distance_transform_edt(np.pad(coarse, 1)))
    box = tuple(slice(max(at - _THIN, 0) * stride, (at + _THIN) * stride) for at in deepest)
    return length * stride, lengths_and_widths(_stacked(body[box]), _stacked(taken[box]))[1]


def lengths_and_widths(bodies: np.ndarray, taken: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The length along each body, and the diameter of the largest circle inside it. `taken` marks all objects."""
    bodies = _without_pores(bodies, taken)
    depths = _greatest_depths(bodies)
    widths = np.where(depths > 1, 2 * depths - 0.5, 1.0)
    across, lengths = _extents(bodies)
    for index in np.flatnonzero(across > 1.15 * widths + 2):  # Bent, so the straight extent falls short.
        (box,) = ndimage.find_objects(bodies[index].view(np.uint8))
        body = np.pad(pieces.bridged(bodies[index][box], widths[index]), 1)
        around_a_loop = np.count_nonzero(bodies[index]) / widths[index] if holes.has_any(bodies[index]) else 0
        lengths[index] = max(lengths[index], _centre_line_length(body), around_a_loop)
    return lengths, np.minimum(widths, lengths)


def _without_pores(bodies: np.ndarray, taken: np.ndarray) -> np.ndarray:
    solid = bodies.copy()
    entries, rows = _count(bodies[:, :, 1:] > bodies[:, :, :-1]), _count(bodies.any(2))
    for index in np.flatnonzero(entries > rows):  # A row through a hole enters the body twice.
        solid[index] = holes.without_pores(bodies[index], taken[index])
    return solid


def _stacked(marks: np.ndarray) -> np.ndarray:
    return np.pad(marks, 1)[None]


def _count(marks: np.ndarray) -> np.ndarray:
    return np.bitwise_count(np.packbits(marks.reshape(len(marks), -1), axis=1)).sum(1)


def _greatest_depths(bodies: np.ndarray) -> np.ndarray:
    """How far the innermost pixel of each body lies from the background."""
    if max(bodies.shape[1:]) > _SMALL_SIDE:
        return np.array([ndimage.distance_transform_edt(body).max() for body in bodies])
    vertical = np.ascontiguousarray(bodies.transpose(1, 2, 0)).astype(np.int16)  # [H,W,N]
    for row in range(1, len(vertical)):
        vertical[row] *= vertical[row - 1] + 1
    for row in reversed(range(len(vertical) - 1)):
        np.minimum(vertical[row], vertical[row + 1] + 1, out=vertical[row])
    vertical *= vertical
    squared, shift = vertical.copy(), 1
    while shift**2 < squared.max():
        np.minimum(squared[:, shift:], vertical[:, :-shift] + shift**2, out=squared[:, shift:])
        np.minimum(squared[:, :-shift], vertical[:, shift:] + shift**2, out=squared[:, :-shift])
        shift += 1
    return np.sqrt(squared.max((0, 1)), dtype=float)


def _extents(bodies: np.ndarray) -> np.ndarray:
    """[2,N]: each body's extent along its minor and its major axis."""
    y, x = (np.arange(side, dtype=float) for side in bodies.shape[1:])
    row_sums = bodies @ np.stack([np.ones_like(x), x, x * x], axis=1)  # [N,H,3]
    area, sum_x, sum_xx = row_sums.sum(1).T
    sum_y, sum_yy, sum_xy = row_sums[..., 0] @ y, row_sums[..., 0] @ (y * y), row_sums[..., 1] @ y
    mixed = area * sum_xy - sum_x * sum_y
    scatter = np.array([[area * sum_yy - sum_y**2, mixed], [mixed, area * sum_xx - sum_x**2]])
    axes = np.linalg.eigh(scatter.transpose(2, 0, 1))[1].T  # [axis, y or x, N]
    # Only the first and the last pixel of a row can be extreme.
    ends = np.stack([bodies.argmax(2), x[-1] - bodies[:, :, ::-1].argmax(2)])
    along = axes[:, 0, None, :, None] * y + axes[:, 1, None, :, None] * ends  # [axis, end, N, H]
    filled = row_sums[..., 0] > 0
    return np.where(filled, along, -np.inf).max((1, 3)) - np.where(filled, along, np.inf).min((1, 3)) + 1


def _centre_line_length(body: np.ndarray) -> float:
    """From tip to tip through the middle, the tips being the two points farthest apart within the body."""
    depth = ndimage.distance_transform_edt(body)
    walk = MCP_Geometric(np.where(body, 1.0, -1))

    def farthest(start: Any) -> tuple[Any, ...]:
        distances, _ = walk.find_costs([start])
        return np.unravel_index(np.where(np.isfinite(distances), distances, -1).argmax(), depth.shape)

    head = farthest(np.unravel_index(depth.argmax(), depth.shape))
    costs = np.where(body, 1 / np.maximum(depth, 1), -1)
    path = np.array(route_through_array(costs, head, farthest(head))[0], float)
    # Chords about a radius long, because single pixel steps zigzag.
    corners = np.linspace(0, len(path) - 1, 2 + int(len(path) / max(1.5 * depth.max(), 6))).round().astype(int)
    return float(np.linalg.norm(np.diff(path[corners], axis=0), axis=1).sum() + 1)
