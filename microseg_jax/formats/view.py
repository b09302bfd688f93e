"""From a frame to a network's input, the same way in training and in prediction."""

import dataclasses
import itertools
from typing import Any

import numpy as np
from PIL import Image
from scipy import ndimage

from microseg_jax.settings import Data

_IMAGENET_MEAN = 255 * np.array([0.485, 0.456, 0.406], np.float32)
_IMAGENET_DEVIATION = 255 * np.array([0.229, 0.224, 0.225], np.float32)

# Diameters at which a network does best. Neighbours need room for the line between them, and a tile must hold a body.
SMALLEST_DIAMETER, LARGEST_DIAMETER = 24, 64
MAX_ZOOM = 4.0


@dataclasses.dataclass(frozen=True)
class View:
    """How a network sees a frame: squeezed whole into a square of `size`, or as tiles of `size` at `scale`."""

    size: int
    tiles: bool = False
    scale: float = 1.0

    @classmethod
    def of(cls, data: Data) -> View:
        return cls(data.image_size, data.tiles, data.scale)

    def shape(self, height: int, width: int) -> tuple[int, int]:
        if not self.tiles:
            return self.size, self.size
        return scaled((height, width), self.scale)

    def __call__(self, frame: np.ndarray) -> np.ndarray:
        """An image or a mask as the network sees it."""
        return self.padded(resize(frame, self.shape(*frame.shape[:2])))

    def padded(self, frame: np.ndarray) -> np.ndarray:
        """Mirrored outward where it is smaller than a tile."""
        padding = [(0, max(self.size - side, 0)) for side in frame.shape[:2]] + [(0, 0)] * (frame.ndim - 2)
        return np.pad(frame, padding, mode="symmetric") if np.any(padding) else frame


def scaled(shape: tuple[int, ...], zoom: float) -> tuple[int, int]:
    return max(round(shape[0] * zoom), 1), max(round(shape[1] * zoom), 1)


def zoom_for(diameter: float) -> float:
    """The scale at which a model that finds its own looks at objects of this diameter."""
    return min(float(np.clip(diameter, SMALLEST_DIAMETER, LARGEST_DIAMETER)) / diameter, MAX_ZOOM)


def resize(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Bilinear and antialiased, for uint8 RGB, float32 maps, and boolean masks, which are cut at half."""
    if array.shape[:2] == shape:
        return array
    if array.dtype == bool:
        return resize(array * np.uint8(255), shape) > 127
    return np.asarray(Image.fromarray(array).resize((shape[1], shape[0]), Image.Resampling.BILINEAR))


def resize_nearest(array: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    if array.shape[:2] == shape:
        return array
    rows, columns = (
        ((np.arange(new) + 0.5) * old / new).astype(int) for old, new in zip(array.shape, shape, strict=False)
    )
    return array.take(rows, 0).take(columns, 1)


def resize_instances(instances: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Each object also takes the background just around it, so that a smoothly resized mask can cut it out."""

    def grown(labels: np.ndarray) -> np.ndarray:
        return np.where(labels > 0, labels, ndimage.maximum_filter(labels, 3))

    if instances.shape == shape:
        return instances
    if instances.size < shape[0] * shape[1]:
        return resize_nearest(grown(instances), shape)
    return grown(resize_nearest(instances, shape))


def normalize(rgb: Any, dtype: Any) -> Any:
    """Values from 0 to 255, [..., 3] -> ImageNet's zero mean and unit deviation."""
    return ((rgb.astype(np.float32) - _IMAGENET_MEAN) / _IMAGENET_DEVIATION).astype(dtype)


def tile_windows(shape: tuple[int, ...], size: int) -> list[tuple[slice, ...]]:
    """The fewest tiles that cover a frame, in reading order."""
    spans = ([slice(start, start + size) for start in tile_starts(side, size)] for side in shape[:2])
    return list(itertools.product(*spans))


def tile_starts(length: int, size: int, overlap: int = 0) -> list[int]:
    """The fewest evenly spaced tiles that cover `length` with at least this overlap."""
    count = 1 + max(-(-(length - size) // (size - overlap)), 0)
    return np.linspace(0, max(length - size, 0), count).round().astype(int).tolist()
