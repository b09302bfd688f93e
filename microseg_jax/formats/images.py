"""The one reader of image and mask files, for training, scoring and prediction."""

import dataclasses
import io
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import IO

import imagecodecs
import numpy as np
from PIL import ExifTags, Image

from microseg_jax.formats import tiff
from microseg_jax.formats.plane import MAX_PIXELS, Plane, Unreadable, check_size, too_large
from microseg_jax.support.errors import UserError
from microseg_jax.support.files import PathLike

Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or MAX_PIXELS, MAX_PIXELS)


def read_image(path: PathLike, channel: int | None = None) -> np.ndarray:
    """A file with one picture as [H,W,C], upright and in its own bit depth, with no alpha."""
    first, *others = itertools.islice(read_planes(Path(path), channel), 2)
    if others:
        raise UserError(f"{path} is a stack. Loop over microseg_jax.read_planes(path), and use each one's .pixels.")
    return first.pixels


def read_planes(source: PathLike | bytes, channel: int | None = None) -> Iterator[Plane]:
    """Each time point or slice of a file. `channel` picks one channel, counted from 0."""
    name = "a prepared image" if isinstance(source, bytes) else source
    try:
        with io.BytesIO(source) if isinstance(source, bytes) else open(source, "rb") as file:
            is_tiff = file.read(2) in (b"II", b"MM")
            file.seek(0)
            for plane in tiff.planes(file) if is_tiff else _pillow_planes(file):
                yield _pick_channel(plane, channel)
    except Unreadable as error:
        raise UserError(f"{name}: {error}") from error
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise UserError(f"{name}: {error.strerror}. Check the path.") from error
    except Exception as error:  # Each decoder fails in its own way.
        cause = "not an image" if isinstance(error, Image.UnidentifiedImageError) else error
        raise UserError(f"{name} is damaged ({cause}). Copy or export it again, or remove it.") from error


def _pick_channel(plane: Plane, channel: int | None) -> Plane:
    count = plane.pixels.shape[-1]
    if count == 1 or (channel is None and count <= 3):
        return plane
    if channel is None or not 0 <= channel < count:
        raise Unreadable(f"it has {count} channels. Pick one with --channel, from 0 to {count - 1}.")
    return dataclasses.replace(plane, pixels=plane.pixels[..., channel : channel + 1])


def _pillow_planes(file: IO[bytes]) -> Iterator[Plane]:
    try:
        image = Image.open(file, formats=("PNG", "JPEG", "BMP", "GIF", "WEBP"))
    except Image.DecompressionBombError as error:
        raise too_large("too many pixels") from error
    check_size(image.height, image.width)
    frames = getattr(image, "n_frames", 1) if image.format != "MPO" else 1  # A camera's extra frame is a preview.
    for frame in range(frames):
        image.seek(frame)
        stored = np.asarray(image) if image.mode == "P" else None
        pixels = _deep_png(image, file)
        if pixels is None:
            grey = image.mode in ("1", "L", "LA")
            mode = ("L" if grey else "RGB") + "A" * image.has_transparency_data
            pixels = np.asarray(image if image.mode == mode else image.convert(mode))
        pixels, alpha = np.atleast_3d(pixels), None
        if pixels.shape[-1] in (2, 4):
            pixels, alpha = pixels[..., :-1], pixels[..., -1]
        position = f"t{frame:03}" if frames > 1 else ""
        plane = Plane(pixels, alpha, stored, position, lossy=image.format in ("JPEG", "MPO", "WEBP"))
        yield plane.upright(image.getexif().get(ExifTags.Base.Orientation, 1))


def _deep_png(image: Image.Image, file: IO[bytes]) -> np.ndarray | None:
    """A 16-bit PNG's pixels. Pillow would drop the low byte of colour ones, which blackens 12-bit data."""
    if image.format != "PNG":
        return None
    file.seek(24)  # The header's bit depth.
    if file.read(1) != bytes([16]):
        return None
    file.seek(0)
    return imagecodecs.png_decode(file.read())
