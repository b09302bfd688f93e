"""Brings pixels of any depth to 8-bit RGB.

One window serves a whole dataset and is saved with the model. Stretching each frame by itself would turn
the noise of an empty one into objects.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

Rule = Mapping[str, Any]  # "integer" or "float" -> the values shown as black and as white.


def describe(pixels: np.ndarray) -> Any:
    """What `settle` needs to know of one picture."""
    pixel_kind = kind(pixels)
    return (pixel_kind, *value_range(pixels)) if pixel_kind else None


def settle(described: Sequence[Any]) -> Rule:
    """The rule for a dataset, as plain data to store with its model."""
    values: dict[str, list[float]] = {}
    for pixel_kind, *ends in filter(None, described):
        values.setdefault(pixel_kind, []).extend(ends)
    return {name: dataset_window(name, min(found), max(found)) for name, found in values.items()}


def explain(rule: Rule) -> list[str]:
    return [f"Intensity: {name} values from {a:g} to {b:g} run from black to white." for name, (a, b) in rule.items()]


def for_display(pixels: np.ndarray) -> np.ndarray:
    """uint8 [H,W,3] for the eye, in overlays and reports."""
    return to_rgb(pixels, {})


def kind(pixels: np.ndarray) -> str | None:
    """None for pixels that need no window."""
    return None if pixels.dtype in (np.uint8, bool) else "float" if pixels.dtype.kind == "f" else "integer"


def value_range(pixels: np.ndarray) -> tuple[float, float]:
    """The least and the greatest value, leaving out lone dead or hot pixels."""
    pixels = _finite(pixels)
    a, b = (pixels[1:, 1:], pixels[:-1, :-1]) if min(pixels.shape[:2]) > 1 else (pixels, pixels)
    low, high = sorted((float(np.maximum(a, b).min()), float(np.minimum(a, b).max())))
    return low, high


def dataset_window(pixel_kind: str, low: float, high: float) -> tuple[float, float]:
    """The camera's full scale or, where a dataset uses little of that, its own range with room on both sides."""
    black, white = _full_scale(pixel_kind, low, high)
    span = high - low
    if span == 0 or span >= (white - black) / 4:
        return black, white
    width = max(2 * span, 255) if pixel_kind == "integer" else 2 * span  # Never more than a grey level a count.
    black = max(black, (low + high - width) / 2)
    return black, black + width


def to_rgb(pixels: np.ndarray, windows: Rule) -> np.ndarray:
    """[H,W] or [H,W,C] -> uint8 [H,W,3]. Two channels become red and green; a fourth is taken for alpha."""
    pixels = np.atleast_3d(pixels)[..., :3]
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    elif pixel_kind := kind(pixels):
        black, white = _window(pixels, pixel_kind, windows)
        scaled = np.empty(pixels.shape, np.uint8)
        for row in range(0, len(pixels), 256):  # In bands, to keep the float copy small.
            band = (_finite(pixels[row : row + 256]).astype(np.float32) - black) * (255 / (white - black))
            scaled[row : row + 256] = band.clip(0, 255).round()
        pixels = scaled
    if pixels.shape[-1] == 1:
        return np.repeat(pixels, 3, axis=-1)
    return pixels if pixels.shape[-1] == 3 else np.pad(pixels, ((0, 0), (0, 0), (0, 1)))


def _window(pixels: np.ndarray, pixel_kind: str, windows: Rule) -> Sequence[float]:
    """The model's window, unless these pixels plainly come from another scale."""
    low, high = value_range(pixels)
    if pixel_kind in windows:
        black, white = windows[pixel_kind]
        if black <= high <= white + (white - black) / 2:
            return black, white
    return _full_scale(pixel_kind, low, high)


def _full_scale(pixel_kind: str, low: float, high: float) -> tuple[float, float]:
    black = min(low, 0.0)
    if pixel_kind == "float" and high <= 2:
        return black, max(high, 1.0)
    # A dim frame with no contrast is a dark 12-bit one; 8-bit data in a wider type shows contrast.
    eight_bit = pixel_kind == "float" or high - low >= 96
    scales = [255.0] * eight_bit + [4095.0, 16383.0, 65535.0, high]
    return black, next(scale for scale in scales if high <= scale)


def _finite(pixels: np.ndarray) -> np.ndarray:
    return np.nan_to_num(pixels, posinf=0, neginf=0) if pixels.dtype.kind == "f" else pixels
