"""Tells the blur of anti-aliased and JPEG masks from labels."""

import numpy as np
import skimage.measure
from scipy import ndimage

from microseg_jax.formats import mask_values

NOISE = 16  # JPEG noise on a black background stays under this level.
_DIMMEST_PAINT = 100  # A mask is drawn to be seen; under this level its values are numbers.
_JPEG_BLACK, _JPEG_WHITE = 25, 230  # The ringing at a JPEG's edge stays outside these levels.
_JPEG_HALF_TONES = 0.1  # A former JPEG has fewer pixels between them than this share of its white ones.
_SLOPING = 0.6  # In blur, at least this share of the half-tones has a brighter neighbour.
_FLAT = 0.1  # Even in labels of five pixels, more than this share starts a flat 2x2 block. In blur, hardly any does.
_PLATEAU = 10  # The paint of a blurred mask covers this many times more pixels than a typical half-tone.
_SMALL_NUMBER = 1 / 8  # Of the top value. Blur fills the range, so it has half-tones above this.
_SECOND_CLASS = 0.1  # The share of the solid paint from which another hue or a half-tone is a class.
_LIT_CHANNEL = 0.6  # Of a colour's brightest channel. The channels above it name the hue.
_HALF_TONE = 0.2, 0.7  # Of the top value: too far from both black and the paint to be noise.


def is_blurred(values: np.ndarray, level: np.ndarray, counts: np.ndarray) -> bool:
    """Blur slopes up toward the paint, while labels lie in plateaus. `counts` has the pixels of each value but 0."""
    top = int(level.max())
    if top < _DIMMEST_PAINT:
        return False
    between = (level > max(level.min(), 0)) & (level < top)
    if 250 <= top <= 255 and (between & (level > _JPEG_WHITE)).any():  # Perhaps once a JPEG, with noisy plateaus.
        between &= (level > _JPEG_BLACK) & (level <= _JPEG_WHITE)
        if between.sum() < _JPEG_HALF_TONES * (level > _JPEG_WHITE).sum():
            return not _are_labels(values, level, (level > 0) & (level < top), counts)
    if not between.any() or (ndimage.maximum_filter(level, 3)[between] > level[between]).mean() < _SLOPING:
        return False
    return not _are_labels(values, level, between, counts)


def _are_labels(values: np.ndarray, level: np.ndarray, between: np.ndarray, counts: np.ndarray) -> bool:
    """Tiny touching cells slope too, but each is a flat patch with a number of its own."""
    corner = values[:-1, :-1]
    flat = (corner == values[1:, :-1]) & (corner == values[:-1, 1:]) & (corner == values[1:, 1:])
    if (flat & between[:-1, :-1]).sum() <= _FLAT * between.sum():
        return False
    if counts.max() <= _PLATEAU * np.median(counts) or level[between].max() <= _SMALL_NUMBER * level.max():
        return True
    return bool(skimage.measure.label(values * between, return_num=True)[1] <= len(counts))


def hides_classes(values: np.ndarray, level: np.ndarray, lossy: bool) -> bool:
    """Whether a blurred mask has more than one hue or, if it is a JPEG, more than one grey."""
    top = int(level.max())
    if top < 2 * NOISE:
        return False
    solid = ndimage.binary_erosion(level > top / 2, iterations=2)
    rgb = mask_values.channels(values[solid])
    hues = np.bincount((rgb > _LIT_CHANNEL * rgb.max(-1, keepdims=True)) @ [4, 2, 1], minlength=8)
    others = hues.sum() - hues.max()
    if lossy:
        low, high = _HALF_TONE
        others = max(others, ndimage.binary_erosion((level > low * top) & (level < high * top), iterations=3).sum())
    return bool(others > _SECOND_CLASS * solid.sum())
