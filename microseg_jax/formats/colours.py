"""Turns a file's samples into grey or RGB. A table that only tints measured values is not applied to them."""

from typing import Any

import numpy as np
from PIL import Image
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG

from microseg_jax.formats import levels

Shown = tuple[np.ndarray, np.ndarray | None]  # A plane's `pixels` and `stored`.

_RAMP_TOLERANCE = 2.5  # Of 255, for the rounding of the table.
_SHORTEST_RAMP = 254
_ALPHA_PLATEAU = 0.5  # Transparency is mostly none or full. A measured channel has noise.
_LUMA = (299, 1000, 587, 1000, 114, 1000)  # TIFF's defaults, as its tags give them: numerator, denominator.
_JPEG = (COMPRESSION.JPEG, COMPRESSION.OJPEG, COMPRESSION.JPEG_LOSSY, COMPRESSION.ALT_JPEG)


def look_up(indices: np.ndarray, table: np.ndarray) -> Shown:
    """`indices` is [H,W], and `table` is [N,3] from 0 to 255."""
    if is_ramp(table):
        return indices[..., None], None
    if is_ramp(table[::-1]) and (table == table[:, :1]).all():  # White is zero.
        return (len(table) - 1 - indices)[..., None], indices
    return table.astype(np.uint8)[indices], indices


def is_ramp(table: np.ndarray) -> bool:
    """Whether a table rises evenly from black to one colour, as those for a stain do."""
    ramp, first = table[1:-1].astype(np.float32), 1  # Either end may have a colour that warns of clipping.
    if len(table) > 256:  # A deep table spends its ramp on the values that the camera gives.
        brightness = ramp.sum(axis=1)
        start, stop = max(np.argmax(brightness > 0) - 1, 0), np.argmax(brightness) + 1
        if (ramp[stop:] != ramp[-1]).any():
            return False
        ramp, first = ramp[start:stop], 0
    if len(ramp) < _SHORTEST_RAMP or ramp[-1].max() < 127:
        return False
    steps = np.arange(first, first + len(ramp))[:, None]
    return bool(np.abs(ramp - ramp[-1] * steps / steps[-1]).max() <= _RAMP_TOLERANCE)


def has_alpha(samples: np.ndarray, page: Any) -> bool:
    """Whether the last sample is transparency. tifffile marks the last of any four planes so, whatever it holds."""
    marked = page.extrasamples[-1:] in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
    if not marked or samples.shape[-1] != page.samplesperpixel:
        return False
    last = samples[..., -1]
    if page.is_shaped and page.planarconfig == PLANARCONFIG.SEPARATE:
        return bool(last.min() == last.max() > 0)
    return bool(np.mean((last == 0) | (last == last.max())) >= _ALPHA_PLATEAU)


def of_tiff(samples: np.ndarray, page: Any) -> Shown:
    """`samples` is [H,W,C], with no alpha."""
    kind, count, bits = page.photometric, samples.shape[-1], page.bitspersample
    if kind == PHOTOMETRIC.PALETTE and page.colormap is not None and samples.dtype.kind in "ub":
        if count > 1:  # The table is the first channel's tint.
            return samples, None
        indices = samples[..., 0].view(np.uint8) if samples.dtype == bool else samples[..., 0]
        return look_up(indices, page.colormap.T >> (8 if page.colormap.max() > 255 else 0))
    if samples.dtype == bool or (samples.dtype == np.uint8 and bits in (2, 4)):
        samples, bits = samples * np.uint8(255 // (2**bits - 1)), 8
    if samples.dtype.kind not in "ui":
        return samples, None
    if kind in (PHOTOMETRIC.CIELAB, PHOTOMETRIC.ICCLAB) and count == 3:
        return _from_lab(samples, signed=kind == PHOTOMETRIC.CIELAB), None
    if samples.dtype.kind == "i":
        return samples, None
    if kind == PHOTOMETRIC.MINISWHITE:
        return 2**bits - 1 - samples, samples[..., 0] if count == 1 else None
    if kind == PHOTOMETRIC.SEPARATED and count == 4:
        paper = ~samples[..., 3:] / np.float32(np.iinfo(samples.dtype).max)
        return (~samples[..., :3] * paper).round().astype(samples.dtype), None
    decoded_as_rgb = page.compression in _JPEG and page.planarconfig == PLANARCONFIG.CONTIG
    if kind == PHOTOMETRIC.YCBCR and count == 3 and not decoded_as_rgb:
        return _from_ycbcr(samples, page), None
    return samples, None


def _from_lab(samples: np.ndarray, signed: bool) -> np.ndarray:
    lab = (samples >> 8 * (samples.itemsize - 1)).astype(np.uint8)
    if not signed:
        lab[..., 1:] ^= 128
    return np.asarray(Image.frombytes("LAB", (lab.shape[1], lab.shape[0]), lab.tobytes()).convert("RGB"))


def _from_ycbcr(samples: np.ndarray, page: Any) -> np.ndarray:
    """By section 21 of TIFF 6.0."""
    top = 2**page.bitspersample - 1
    middle = (top + 1) // 2
    full_range = (0, 1, top, 1) + (middle, 1, top, 1) * 2
    red_share, green_share, blue_share = _fractions(page.tags.valueof("YCbCrCoefficients", _LUMA))
    black, white = _fractions(page.tags.valueof("ReferenceBlackWhite", full_range)).reshape(3, 2).T
    gain = np.array([top, middle - 1, middle - 1], np.float32) / (white - black)
    rgb = np.empty_like(samples)
    for band in levels.bands(samples):
        luma, to_blue, to_red = np.moveaxis((samples[band] - black) * gain, -1, 0)
        red, blue = luma + to_red * (2 - 2 * red_share), luma + to_blue * (2 - 2 * blue_share)
        green = (luma - red_share * red - blue_share * blue) / green_share
        rgb[band] = np.dstack([red, green, blue]).clip(0, top).round()
    return rgb


def _fractions(tag: Any) -> np.ndarray:
    return np.divide(tag[::2], tag[1::2]).astype(np.float32)
