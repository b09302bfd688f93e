"""One number for each grey level, label or colour of a mask, and how flags and messages spell it."""

import re

import numpy as np
from PIL import ImageColor

COLOUR = 1 << 40  # Marks a packed 0xRRGGBB, apart from any grey level or label.
_SAME_COLOUR = 64  # In a soft mask, a pixel has a colour if no channel is this far from it.


def pack(rgb: np.ndarray) -> np.ndarray:
    """[..., 3] -> [...]. A grey keeps its level."""
    red, green, blue = np.moveaxis(rgb.astype(np.int64), -1, 0)
    return np.where((red == green) & (green == blue), red, COLOUR | red << 16 | green << 8 | blue)


def channels(values: np.ndarray | int) -> np.ndarray:
    """The inverse of `pack`: [...] -> [..., 3]."""
    values = np.asarray(values, np.int64)[..., None]
    return np.where(values >= COLOUR, values >> np.array([16, 8, 0]) & 255, values)


def brightness(values: np.ndarray) -> np.ndarray:
    if values.dtype != np.int64 or values.max(initial=0) < COLOUR:
        return values
    brightest = values & 255
    for shift in (8, 16):
        np.maximum(brightest, values >> shift & 255, out=brightest)
    return brightest


def has(values: np.ndarray, value: int, roughly: bool) -> np.ndarray:
    if not roughly:
        return values == value
    return np.abs(channels(values) - channels(value)).max(-1) < _SAME_COLOUR


def spell(value: int) -> str:
    """A value as `--foreground` takes it."""
    return f"#{value - COLOUR:06x}" if value >= COLOUR else str(value)


def parse(text: str) -> int | None:
    """A number or a colour, or None if the text is neither."""
    if re.fullmatch(r"-?\d{1,12}", text):
        return int(text)
    try:
        return int(pack(np.array(ImageColor.getrgb(f"rgb({text})" if "," in text else text)[:3])))
    except ValueError:
        return None
