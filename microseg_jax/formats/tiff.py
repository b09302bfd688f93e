"""Reads TIFF files by their ImageJ or OME axes."""

import contextvars
import io
import logging
import math
from collections.abc import Iterator
from typing import IO, Any
from xml.etree import ElementTree

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from microseg_jax.formats.plane import Plane, Unreadable, check_size

_MICROMETRES = {"nm": 1e-3, "mm": 1e3} | dict.fromkeys(("um", "\xb5m", "\u03bcm", r"\u00B5m", "micron", "microns"), 1.0)
_LOSSY = (COMPRESSION.JPEG, COMPRESSION.OJPEG)
_LARGE_STACK_BYTES = 128 << 20

_logged_errors: contextvars.ContextVar[list[str] | None] = contextvars.ContextVar("tiff_errors", default=None)


def _collect(record: logging.LogRecord) -> bool:
    """tifffile only logs a cut-off stack, and carries on with the pages that it could reach."""
    errors = _logged_errors.get()
    if errors is not None and (record.levelno >= logging.ERROR or "missing" in record.getMessage().lower()):
        errors.append(record.getMessage().rpartition("> ")[2])
    return errors is None


logging.getLogger("tifffile").addFilter(_collect)


def encode(array: np.ndarray) -> bytes:
    """[H,W] or [H,W,C], of any type, as a compressed file."""
    array = array[..., 0] if array.shape[2:] == (1,) else array
    buffer = io.BytesIO()
    layout = "contig" if array.ndim == 3 else None
    tifffile.imwrite(buffer, array, photometric="minisblack", planarconfig=layout, compression="zstd")
    return buffer.getvalue()


def planes(file: IO[bytes]) -> Iterator[Plane]:
    with tifffile.TiffFile(file) as tiff:
        images = _whole_series(tiff)
        for number, series in enumerate(images):
            for position, pixels in _slices(series):
                position = [f"s{number:03}"] * (len(images) > 1) + position
                orientation = series.keyframe.tags.valueof("Orientation", 1)
                yield Plane(
                    **_interpret(pixels, series.keyframe),
                    position="_".join(position),
                    pixel_size=_pixel_size(tiff, number),
                    lossy=series.keyframe.compression in _LOSSY,
                ).upright(orientation)


def _whole_series(tiff: tifffile.TiffFile) -> list[Any]:
    errors: list[str] = []
    token = _logged_errors.set(errors)
    try:
        images = [series for series in tiff.series if not series.keyframe.is_reduced] or tiff.series
    finally:
        _logged_errors.reset(token)
    if damage := [error for error in errors if "TiffTag" not in error]:
        raise OSError(damage[0])
    if not images:
        raise OSError("it holds no image")
    return images


def _slices(series: Any) -> Iterator[tuple[list[str], np.ndarray]]:
    """Each time point or slice as [H,W,C]."""
    axes, shape = series.axes, series.shape
    if "Y" not in axes or "X" not in axes:
        raise Unreadable(f"its axes are {axes}, with no rows and columns. Export it as an ordinary TIFF.")
    check_size(shape[axes.index("Y")], shape[axes.index("X")])
    outer = [index for index, axis in enumerate(axes) if axis not in "YXCS"]
    inner = [axes.index(axis) for axis in "YXCS" if axis in axes]
    large = series.nbytes > _LARGE_STACK_BYTES and math.prod(shape[index] for index in outer) > 1
    array = series.asarray(out="memmap" if large else None).transpose(outer + inner)
    letters = [axes[index].lower() if axes[index] in "TZ" else "p" for index in outer]
    for place in np.ndindex(array.shape[: len(outer)]):
        pixels = np.asarray(array[place])
        position = [f"{letter}{index:03}" for letter, index in zip(letters, place, strict=True)]
        yield position, pixels.reshape(*pixels.shape[:2], -1)


def _interpret(pixels: np.ndarray, page: Any) -> dict[str, Any]:
    """Turns stored samples into what a viewer shows."""
    alpha = stored = None
    has_alpha = page.extrasamples[-1:] in ((EXTRASAMPLE.ASSOCALPHA,), (EXTRASAMPLE.UNASSALPHA,))
    if has_alpha and pixels.shape[-1] == page.samplesperpixel:
        pixels, alpha = pixels[..., :-1], pixels[..., -1]
    if pixels.dtype == bool:
        pixels = pixels * np.uint8(255)
    elif pixels.dtype == np.uint8 and page.bitspersample in (2, 4) and page.photometric != PHOTOMETRIC.PALETTE:
        pixels = pixels * np.uint8(255 // (2**page.bitspersample - 1))
    if page.photometric == PHOTOMETRIC.PALETTE and pixels.shape[-1] == 1:
        colours = page.colormap.T >> (8 if page.colormap.max() > 255 else 0)
        stored, pixels = pixels[..., 0], colours.astype(np.uint8)[pixels[..., 0]]
    elif page.photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind == "u":
        stored, pixels = pixels[..., 0], ~pixels
    elif page.photometric == PHOTOMETRIC.SEPARATED and pixels.shape[-1] == 4:
        paper = ~pixels[..., 3:] / np.float32(np.iinfo(pixels.dtype).max)
        pixels = (~pixels[..., :3] * paper).round().astype(pixels.dtype)
    return {"pixels": pixels, "alpha": alpha, "stored": stored}


def _pixel_size(tiff: tifffile.TiffFile, number: int) -> float | None:
    """Micrometres, where a microscope's metadata gives square pixels. A bare resolution tag is only a print size."""
    if tiff.is_ome:
        images = ElementTree.fromstring(tiff.ome_metadata or "").findall(".//{*}Pixels")
        found = images[number].attrib if number < len(images) else {}
        x = float(found.get("PhysicalSizeX", 0)) * _MICROMETRES.get(found.get("PhysicalSizeXUnit", "um"), 0)
        y = float(found.get("PhysicalSizeY", 0)) * _MICROMETRES.get(found.get("PhysicalSizeYUnit", "um"), 0)
    else:
        unit = _MICROMETRES.get((tiff.imagej_metadata or {}).get("unit", ""), 0)
        x, y = (unit / density if density else 0 for density in tiff.pages.first.get_resolution())
    return x if x > 0 and math.isclose(x, y or x, rel_tol=0.01) else None
