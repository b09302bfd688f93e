"""Overlays and thumbnails."""

import base64
import io
from collections.abc import Sequence

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from microseg_jax.formats.view import resize

_THUMBNAIL = 384
_OUTLINE = (255, 214, 0)
_AGREED, _EXTRA, _MISSED = (0, 158, 115), (230, 97, 0), (0, 90, 255)  # Told apart with any colour vision.


def png(levels: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(levels).save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def jpeg(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.thumbnail((65500, 65500))  # The format's limit.
    image.save(buffer, "JPEG", quality=88)
    return buffer.getvalue()


def data_uri(content: bytes, kind: str = "jpeg") -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def grey_levels(shares: np.ndarray) -> np.ndarray:
    scaled = shares * np.float32(255)
    return scaled.round(out=scaled).astype(np.uint8)


def outlined(rgb: np.ndarray, labels: np.ndarray, centres: Sequence[tuple[float, float]]) -> Image.Image:
    """Each object's outline, and its number at its centre."""
    reach = 1 + min(min(labels.shape) // 500, 3)
    edge = np.zeros(labels.shape, bool)
    for outline, values in ((edge, labels), (edge.T, labels.T)):
        differs = values[reach:] != values[:-reach]
        outline[reach:] |= differs
        outline[:-reach] |= differs
    image = Image.fromarray(rgb)
    image.paste(_OUTLINE, mask=Image.fromarray(edge & (labels > 0)))
    draw, font = ImageDraw.Draw(image), ImageFont.load_default(6 + 5 * reach)
    for number, centre in enumerate(centres, start=1):
        draw.text(centre, str(number), "white", font, anchor="mm", stroke_width=1, stroke_fill="black")
    return image


def thumbnail_shape(height: int, width: int) -> tuple[int, int]:
    scale = _THUMBNAIL / max(height, width)
    return max(round(height * scale), 1), max(round(width * scale), 1)


def heat(uncertainty: np.ndarray) -> np.ndarray:
    """A thumbnail, black where the model is sure and bright where it doubts."""
    small = resize(grey_levels(uncertainty), thumbnail_shape(*uncertainty.shape))
    return matplotlib.colormaps["inferno"](small, bytes=True)[..., :3]


def errors(rgb: np.ndarray, truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
    """A thumbnail, tinted where the prediction agrees with the truth, adds to it and misses it."""
    shape = thumbnail_shape(*truth.shape)
    tinted = resize(rgb, shape).astype(np.float32)
    for region, colour in ((truth & predicted, _AGREED), (predicted & ~truth, _EXTRA), (truth & ~predicted, _MISSED)):
        tinted += resize(region * np.uint8(255), shape)[..., None] * (0.65 / 255) * (colour - tinted)
    return tinted.astype(np.uint8)


def preview(overlay: Image.Image, uncertainty: np.ndarray) -> bytes:
    """The overlay beside the uncertainty."""
    doubt = heat(uncertainty)
    small = np.asarray(overlay.resize((doubt.shape[1], doubt.shape[0]), reducing_gap=2))
    return jpeg(Image.fromarray(np.hstack([small, doubt])))
