"""Reduces a mask file to one number a pixel, and describes those numbers. `encoding` decides what they mean."""

import dataclasses

import numpy as np
import skimage.measure
from scipy import ndimage

from microseg_jax.formats.plane import Plane

_COLOUR = 1 << 40  # Marks a packed 0xRRGGBB, apart from any grey level or label.


@dataclasses.dataclass(frozen=True)
class Summary:
    values: np.ndarray  # The distinct values, ascending.
    counts: np.ndarray  # Pixels of each.
    soft: bool  # Anti-aliased or JPEG: the values between the darkest and the brightest are blur, not labels.
    blurred_classes: bool  # Soft, yet with more than one class.
    pieces: int  # Connected regions of one value other than 0; counted only where there are several such values.
    border: float  # The share of the outermost pixels that is not dark.

    @property
    def marks(self) -> np.ndarray:
        return self.values[self.values != 0]


def values_of(plane: Plane) -> np.ndarray:
    """[H,W]: a grey level, a label, a palette index or a packed colour. Transparent counts as 0."""
    pixels, alpha = plane.pixels, plane.alpha
    if pixels.dtype.kind == "f":
        pixels = np.nan_to_num(pixels)
        pixels = (pixels if (pixels % 1 == 0).all() or pixels.max() > 1 else pixels * 255).round().astype(np.int32)
    if alpha is not None and alpha.min() == 0:
        visible = pixels[alpha > 0]
        if (visible == visible[:1]).all() and (alpha.any() or (pixels == pixels[0, 0]).all()):
            return alpha  # One paint on a clear layer.
        if alpha.any():
            pixels = pixels * (alpha > alpha.max() // 2)[..., None]
    if plane.stored is not None and _stored_values_count(plane.stored, pixels):
        return plane.stored
    if (pixels == pixels[..., :1]).all():
        return pixels[..., 0]
    if pixels.max() > 255:
        pixels = pixels >> 8
    return pack(np.pad(pixels, ((0, 0), (0, 0), (0, 3 - pixels.shape[-1]))))


def _stored_values_count(stored: np.ndarray, shown: np.ndarray) -> bool:
    """Label tools keep 0 for the background whatever its colour; an image editor's palette order means nothing."""
    if shown.shape[-1] == 1 or np.array_equal(255 - stored, shown[..., 0]):
        return True  # ImageJ's inverting look-up table.
    grey = (shown == shown[..., :1]).all()
    return not grey and not stored[~shown.any(-1)].any() and not shown[stored == 0].any()


def pack(rgb: np.ndarray) -> np.ndarray:
    red, green, blue = np.moveaxis(rgb.astype(np.int64), -1, 0)
    return np.where((red == green) & (green == blue), red, _COLOUR | red << 16 | green << 8 | blue)


def channels(values: np.ndarray) -> np.ndarray:
    """The inverse of `pack`: [...] -> [..., 3]."""
    values = np.asarray(values, np.int64)[..., None]
    return np.where(values >= _COLOUR, values >> np.array([16, 8, 0]) & 255, values)


def brightness(values: np.ndarray) -> np.ndarray:
    return channels(values).max(-1) if values.dtype == np.int64 else values


def spell(value: int) -> str:
    """A value as `--foreground` takes it."""
    return f"#{value - _COLOUR:06x}" if value >= _COLOUR else str(value)


def summarise(values: np.ndarray, lossy: bool) -> Summary:
    marks, counts = np.unique(values[values != 0], return_counts=True)
    level = brightness(values)
    soft = lossy or (len(marks) > 1 and _is_ramp(level))
    pieces = skimage.measure.label(values, return_num=True)[1] if len(marks) > 1 and not soft else len(marks)
    if zeros := values.size - counts.sum():
        marks, counts = np.insert(marks, 0, 0), np.insert(counts, 0, zeros)
    rim = np.concatenate([level[0], level[-1], level[:, 0], level[:, -1]])
    border = float((rim > (max(level.max() / 2, 16) if soft else 0)).mean())
    return Summary(marks, counts, soft, soft and _has_classes(values, level, lossy), pieces, border)


def _is_ramp(level: np.ndarray) -> bool:
    """Blur slopes up toward the brightest value, while labels lie in plateaus."""
    top = int(level.max())
    if top < 100:
        return False
    between = (level > level.min()) & (level < top)
    if 250 <= top <= 255 and (between & (level > 230)).any():
        between &= (level > 25) & (level <= 230)  # Once a JPEG, so both plateaus are noisy.
        if between.sum() < 0.1 * (level > 230).sum():
            return True
    return bool(between.any() and (ndimage.maximum_filter(level, 3)[between] > level[between]).mean() >= 0.6)


def _has_classes(values: np.ndarray, level: np.ndarray, lossy: bool) -> bool:
    top = int(level.max())
    if top < 32:
        return False
    solid = ndimage.binary_erosion(level > top / 2, iterations=2)
    rgb = channels(values[solid])
    hues = np.bincount((rgb > 0.6 * rgb.max(-1, keepdims=True)) @ [4, 2, 1], minlength=8)
    half_tones = ndimage.binary_erosion((level > 0.2 * top) & (level < 0.7 * top), iterations=3).sum() if lossy else 0
    return bool(max(hues.sum() - hues.max(), half_tones) > 0.1 * solid.sum())
