"""A frame and its annotation as one uint8 array, so that they are stored, cropped and batched together."""

import math
from typing import Any

import numpy as np

from microseg_jax.annotation import UNSEPARATED, Annotation, renumber
from microseg_jax.formats import view as views
from microseg_jax.formats.view import View

# Red, green and blue; the object's number in two bytes, its class and its size; and whether the pixel is known.
CHANNELS = 8
LABELS, _SIZE, KNOWN = slice(3, 7), 6, 7
MAX_CLASSES = 256
_STEPS_AN_OCTAVE = 16  # A size is the logarithm of the diameter, or 0 for none.


def pack(rgb: np.ndarray, annotation: Annotation, view: View, separated: bool = True) -> np.ndarray:
    """uint8 [H,W,CHANNELS], as the network sees the frame. Unless `separated`, the labels are only a mask."""
    shape = view.shape(*rgb.shape[:2])
    mask = views.resize(annotation.mask, shape)
    instances = np.where(mask, views.resize_instances(annotation.instances, shape).clip(1), 0)
    objects = np.zeros((annotation.count + 1, 4), np.uint8)
    # Numbers wrap around, since they need only differ between neighbours.
    wrapped = np.arange(annotation.count) % (UNSEPARATED - 1) + 1 if separated else UNSEPARATED
    objects[1:, 0], objects[1:, 1] = np.divmod(wrapped, 256)
    if annotation.classes is not None:
        objects[1:, 2] = annotation.classes
    if separated:
        zoom = math.sqrt(mask.size / annotation.instances.size)
        objects[1:, 3] = _steps(zoom * annotation.diameters().clip(1)).clip(1, 255)
    labels = [renumber(instances, column) for column in objects.T]
    known = np.ones(shape, bool) if annotation.known is None else views.resize(annotation.known, shape)
    return view.padded(np.dstack([views.resize(rgb, shape), *labels, known]))


def resized(sample: np.ndarray, side: int) -> np.ndarray:
    """A square sample at another size. It goes channel by channel, which is how the store lays them out."""
    shape, inside = (side, side), numbers(sample) > 0
    places = np.arange(inside.size, dtype=np.int32).reshape(inside.shape) * inside
    nearest = views.resize_instances(places, shape)
    covered = views.resize(inside, shape) & (nearest > 0)
    channels = list(np.moveaxis(sample, -1, 0))
    *labels, sizes = (channel.take(nearest) * covered for channel in channels[LABELS])
    zoomed = np.r_[0, (np.arange(1, 256) + _steps(side / len(sample))).clip(1, 255)].astype(np.uint8)
    rgb, known = (views.resize(each, shape) for each in channels[:3]), views.resize_nearest(channels[KNOWN], shape)
    return np.stack([*rgb, *labels, zoomed.take(sizes), known]).transpose(1, 2, 0)


def unpack(sample: Any) -> tuple[Any, Any, Any, Any, Any]:
    """[...,CHANNELS], on the host or on a device -> RGB, instances, classes, known, and each object's diameter."""
    classes, sizes = sample[..., 5].astype(np.int32), sample[..., _SIZE].astype(np.float32)
    diameters = (sizes > 0) * 2 ** (sizes / _STEPS_AN_OCTAVE)
    return sample[..., :3], numbers(sample), classes, sample[..., KNOWN] > 0, diameters


def numbers(sample: Any) -> Any:
    return 256 * sample[..., 3].astype(np.int32) + sample[..., 4]


def _steps(ratio: Any) -> Any:
    return np.round(_STEPS_AN_OCTAVE * np.log2(ratio))
