"""A prepared dataset as its users see it: labelled frames, decoded on demand."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import skimage.measure

from microseg_jax import files
from microseg_jax.data.images import read_planes
from microseg_jax.data.intensity import Windows
from microseg_jax.labels import instances


@dataclasses.dataclass(frozen=True)
class Frame:
    name: str
    pixels: np.ndarray  # [H,W,C] in the file's own depth.
    labels: np.ndarray  # [H,W]: booleans, or instance labels.
    class_name: str = ""


@dataclasses.dataclass(frozen=True)
class _Subset:
    records: Any
    indices: Sequence[int]

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, index: int) -> Any:
        return self.records[self.indices[index]]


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

    def without_held_out(self, seen: Collection[str]) -> "Dataset":
        """Drops the validation and test frames whose digests are in `seen`."""
        records, digests, seen = dict(self.records), dict(self.digests), set(seen)
        for split in records.keys() - {"train"}:
            kept = [(index, *item) for index, item in enumerate(digests[split].items()) if item[1] not in seen]
            records[split] = _Subset(records[split], [index for index, *_ in kept])
            digests[split] = {name: digest for _, name, digest in kept}
        if digests == self.digests:
            return self
        fingerprint = files.digest([self.fingerprint, digests])
        return dataclasses.replace(self, fingerprint=fingerprint, records=records, digests=digests)

    def frame(self, split: str, index: int) -> Frame:
        record = self.records[split][index]
        (image,), (mask,) = read_planes(record["image"], self.channel), read_planes(record["mask"])
        labels = mask.pixels[..., 0]
        class_name = self.class_names[record["label"]] if self.class_names else ""
        return Frame(
            record["name"].decode(), image.pixels, labels > 0 if labels.dtype == np.uint8 else labels, class_name
        )


def objects_of(labels: np.ndarray) -> list[Any]:
    return skimage.measure.regionprops(instances(labels))
