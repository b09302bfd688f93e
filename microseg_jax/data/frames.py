"""A prepared dataset as its users see it: labelled frames, decoded on demand."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import skimage.measure

from microseg_jax.data.images import read_planes
from microseg_jax.data.intensity import Windows


@dataclasses.dataclass(frozen=True)
class Frame:
    name: str
    pixels: np.ndarray  # [H,W,C] in the file's own depth.
    labels: np.ndarray  # [H,W]: booleans, or instance labels.
    class_name: str = ""


@dataclasses.dataclass(frozen=True)
class Dataset:
    fingerprint: str
    records: Mapping[str, Any]  # A TFDS data source for each split that is not empty.
    class_names: Sequence[str]
    channel: int | None
    windows: Windows
    digests: Mapping[str, Mapping[str, str]]  # Split -> frame name -> digest of its pixels.
    object_pixels: float  # The typical object's diameter.
    object_share: float  # The same, as a share of its frame's side.
    notes: Sequence[str]
    credit: str

    def size(self, split: str) -> int:
        return len(self.records.get(split, ()))

    def frame(self, split: str, index: int) -> Frame:
        record = self.records[split][index]
        (image,), (mask,) = read_planes(record["image"], self.channel), read_planes(record["mask"])
        labels = mask.pixels[..., 0]
        class_name = self.class_names[record["label"]] if self.class_names else ""
        return Frame(
            record["name"].decode(), image.pixels, labels > 0 if labels.dtype == np.uint8 else labels, class_name
        )


def objects_of(labels: np.ndarray) -> list[Any]:
    """scikit-image's regions for instance labels, or for a boolean mask's 8-connected parts."""
    return skimage.measure.regionprops(skimage.measure.label(labels) if labels.dtype == bool else labels)
