"""What a picture looks like, whatever its size, compression and brightness.

Only small details count. Lighting, and large shapes such as the rim of a well, are shared by unrelated pictures.
"""

import math

import numpy as np
from PIL import Image
from scipy import fft, ndimage

SIGNATURE_SIDE = 24
SIGNATURE_LEVELS = 7  # On either side of zero, so that a cell fits in four bits.
_SKETCH_SIDE = 42
_THUMBNAIL = 96
_SMALLEST = 30  # Pixels. Smaller pictures have so few details that unrelated ones would agree by chance.
_SAMPLED = 1024  # Rows and columns that are enough for a thumbnail.
_MARGIN = 3  # Cells dropped on every side, where cameras leave black frames and scale bars.
_DRIFT = 6  # Cells of a sketch, an eighth of the frame: how far the scene may move from one frame to the next.


def thumbnail(pixels: np.ndarray) -> np.ndarray:
    """A small grey square. It is flat for a picture that is too small to tell."""
    if min(pixels.shape[:2]) < _SMALLEST:
        return np.zeros((_THUMBNAIL, _THUMBNAIL), np.float32)
    down, across = (math.ceil(side / _SAMPLED) for side in pixels.shape[:2])
    sampled = np.atleast_3d(pixels)[down // 2 :: down, across // 2 :: across]
    grey = np.zeros(sampled.shape[:2], np.float32)
    for channel in np.moveaxis(sampled, -1, 0):
        grey += np.nan_to_num(channel.astype(np.float32), posinf=0, neginf=0)
    return _resize(grey, _THUMBNAIL)


def signature(small: np.ndarray) -> np.ndarray:
    """int8 [24,24], from a `thumbnail`. The root lets faint details count, or any two lone dots would be alike."""
    details = _details(small, SIGNATURE_SIDE, reach=5, blur=0.5)
    return _levels(np.sign(details) * np.sqrt(np.abs(details)), SIGNATURE_LEVELS)


def sketch(small: np.ndarray) -> np.ndarray:
    """int8 [42,42], from a `thumbnail`. Finer than a signature, and led by the objects."""
    return _levels(_details(small, _SKETCH_SIDE, reach=7, blur=0.7), 127)


def unit_vectors(maps: np.ndarray) -> np.ndarray:
    """[N,side,side] -> [N,side*side], whose dot products are correlations. A flat map correlates with nothing."""
    vectors = maps.reshape(len(maps), math.prod(maps.shape[1:])).astype(np.float32)
    vectors -= vectors.mean(1, keepdims=True)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-6)
    return vectors


def drifting_correlation(first: np.ndarray, second: np.ndarray) -> float:
    """The correlation of two sketches, at the shift that suits them best."""
    shape = (_SKETCH_SIDE + _DRIFT,) * 2
    a, b = fft.rfft2(unit_vectors(np.stack([first, second])).reshape(2, *first.shape), shape)
    shifts = np.arange(-_DRIFT, _DRIFT + 1)
    return float(fft.irfft2(a * b.conj(), shape)[np.ix_(shifts, shifts)].max())


def _details(small: np.ndarray, side: int, reach: int, blur: float) -> np.ndarray:
    """A median keeps slopes and edges, so what differs from it is what is smaller than `reach` cells."""
    cells = _resize(small, side + 2 * _MARGIN)
    details = cells - ndimage.median_filter(cells, reach, mode="nearest")
    return ndimage.gaussian_filter(details[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN], blur)


def _resize(grey: np.ndarray, side: int) -> np.ndarray:
    return np.asarray(Image.fromarray(grey).resize((side, side), Image.Resampling.BOX))


def _levels(values: np.ndarray, top: int) -> np.ndarray:
    return np.round(np.nan_to_num(values / (np.abs(values).max() or 1)) * top).astype(np.int8)
