"""How dark and how bright a picture's objects are, where they are too few to show in its histogram."""

import math

import numpy as np
from scipy import ndimage

from microseg_jax.formats import view
from microseg_jax.formats.levels import Levels

_MOST_PIXELS = 1 << 20  # A larger picture is sampled.
_GRID, _GRID_REACH = 24, 9  # The background is the running median of so many rows and columns.
_STANDS_OUT, _STANDS_OUT_OF_SPAN = 5, 0.05  # In noise deviations; and for a picture that has no noise.
_CROWDED = 0.1  # Objects that cover this share of a picture show in its histogram.
_PEAK = 0.95  # The quantile of an object's pixels that is its level.
_LEAST_PIXELS = 3  # Fewer may be faults of the camera.
_PLAIN_OCTAVES = 4  # An object whose contrast is this far above the least has a full vote.


def ends(pixels: np.ndarray, found: Levels) -> tuple[float, float]:
    """The low and the high level of [H,W,C], widened to hold its typical object."""
    step = math.ceil(math.sqrt(pixels[..., 0].size / _MOST_PIXELS))
    sample = pixels[::step, ::step]
    contrast = _contrast(sample, found)
    stands_out = contrast > 1
    if stands_out.mean() > _CROWDED:
        return found.low, found.high
    owners, values = ndimage.label(stands_out)[0][stands_out], sample[stands_out].astype(float)
    areas = np.bincount(owners)[1:]
    if not (areas >= _LEAST_PIXELS).any():
        return found.low, found.high

    def peaks(values: np.ndarray) -> np.ndarray:
        return values[np.lexsort((values, owners))][np.cumsum(areas) - np.ceil((1 - _PEAK) * areas).astype(int)]

    # By area, one clump of dirt would outvote several cells. By count, the grain of the background would.
    votes = np.sqrt(areas) * np.log2(peaks(contrast[stands_out])).clip(max=_PLAIN_OCTAVES) * (areas >= _LEAST_PIXELS)

    def typical(values: np.ndarray) -> float:
        return float(np.quantile(peaks(values), 0.5, weights=votes, method="inverted_cdf"))

    return min(found.low, -typical(-values.min(-1))), max(found.high, typical(values.max(-1)))


def _contrast(sample: np.ndarray, found: Levels) -> np.ndarray:
    """[H,W]: how far each pixel lies from the background around it. Above 1, it stands out."""
    least = max(_STANDS_OUT * found.noise, _STANDS_OUT_OF_SPAN * found.span) or 1
    with np.errstate(over="ignore", invalid="ignore"):
        mean = np.einsum("yxc->yx", sample, dtype=float) / sample.shape[-1]
        grey = ((mean - found.median) / least).astype(np.float32)
    missing = ~np.isfinite(grey)
    grey[missing] = 0
    grid = ndimage.median_filter(view.resize_nearest(grey, (_GRID, _GRID)), _GRID_REACH, mode="nearest")
    return np.abs(grey - view.resize(grid, grey.shape)) * ~missing
