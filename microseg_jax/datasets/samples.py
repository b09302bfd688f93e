"""A frame and its annotation as one uint8 array, so that they are stored, cropped and batched together."""

from typing import Any

import numpy as np

from microseg_jax.annotation import Annotation, renumber
from microseg_jax.formats import view as views
from microseg_jax.formats.view import View

CHANNELS = 7  # Red, green, blue, the two bytes of the object's number, its class, and whether the pixel is known.
KNOWN = 6
MAX_CLASSES = 256
_MAX_NUMBER = 2**15 - 1  # Numbers wrap around here, since they need only differ between neighbours.


def pack(rgb: np.ndarray, annotation: Annotation, view: View) -> np.ndarray:
    """uint8 [H,W,CHANNELS], as the network sees the frame."""
    shape = view.shape(*rgb.shape[:2])
    mask = views.resize(annotation.mask, shape)
    instances = np.where(mask, views.resize_instances(annotation.instances, shape).clip(1), 0)
    numbers = np.where(mask, (instances - 1) % _MAX_NUMBER + 1, 0).astype(">u2")
    classes, known = np.zeros(shape, np.uint8), np.ones(shape, bool)
    if annotation.classes is not None:
        classes = renumber(instances, np.append(0, annotation.classes).astype(np.uint8))
    if annotation.known is not None:
        known = views.resize(annotation.known, shape)
    return view.padded(np.dstack([views.resize(rgb, shape), numbers[..., None].view(np.uint8), classes, known]))


def unpack(sample: Any) -> tuple[Any, Any, Any, Any]:
    """[...,CHANNELS], on the host or on a device -> RGB, instances, classes and known."""
    high, low, classes = (sample[..., channel].astype(np.int32) for channel in (3, 4, 5))
    return sample[..., :3], 256 * high + low, classes, sample[..., KNOWN] > 0
