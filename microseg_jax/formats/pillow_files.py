"""Reads PNG, JPEG, BMP, GIF and WebP files."""

import threading
import warnings
from collections.abc import Callable, Iterator
from typing import IO

import imagecodecs
import numpy as np
from PIL import BmpImagePlugin, ExifTags, GifImagePlugin, Image, JpegImagePlugin, PngImagePlugin, WebPImagePlugin

from microseg_jax.formats import colours
from microseg_jax.formats.plane import Plane, check_size, too_large

# By a file's first bytes. `Image.open` would apply Pillow's limit on size, which is lower than ours and process-wide.
_READERS: dict[bytes, Callable[[IO[bytes]], Image.Image]] = {
    b"\x89PNG": PngImagePlugin.PngImageFile,
    b"\xff\xd8": JpegImagePlugin.JpegImageFile,
    b"BM": BmpImagePlugin.BmpImageFile,
    b"GIF8": GifImagePlugin.GifImageFile,
    b"RIFF": WebPImagePlugin.WebPImageFile,
}
_quiet = threading.Lock()  # Threads that set the warning filters together may never restore them.


def planes(file: IO[bytes]) -> Iterator[Plane]:
    image = _open(file)
    check_size(image.height, image.width)
    frames = getattr(image, "n_frames", 1)
    for frame in range(frames):
        image.seek(frame)
        pixels, stored = _deep_png(image, file), None
        if image.mode == "P":
            stored = np.asarray(image)
            if not image.has_transparency_data and colours.is_ramp(np.reshape(image.getpalette() or [], (-1, 3))):
                pixels, stored = stored, None
        if pixels is None:
            grey = image.mode in ("1", "L", "LA")
            mode = ("L" if grey else "RGB") + "A" * image.has_transparency_data
            pixels = np.asarray(image if image.mode == mode else image.convert(mode))
        pixels, alpha = np.atleast_3d(pixels), None
        if pixels.shape[-1] in (2, 4):
            pixels, alpha = pixels[..., :-1], pixels[..., -1]
        position = f"t{frame:03}" if frames > 1 else ""
        plane = Plane(pixels, alpha, stored, position, lossy=image.format in ("JPEG", "WEBP"))
        yield plane.upright(image.getexif().get(ExifTags.Base.Orientation, 1))


def _open(file: IO[bytes]) -> Image.Image:
    head = file.read(4)
    file.seek(0)
    for mark, reader in _READERS.items():
        if head.startswith(mark):
            try:
                with _quiet, warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
                    return reader(file)
            except Image.DecompressionBombError as error:  # A JPEG or a GIF, far past our own limit too.
                raise too_large("too many pixels") from error
    raise OSError("not an image")


def _deep_png(image: Image.Image, file: IO[bytes]) -> np.ndarray | None:
    """A 16-bit PNG's pixels. Pillow would drop the low byte of colour ones, which blackens 12-bit data."""
    if image.format != "PNG":
        return None
    file.seek(24)  # The header's bit depth.
    if file.read(1) != bytes([16]):
        return None
    file.seek(0)
    return imagecodecs.png_decode(file.read())
