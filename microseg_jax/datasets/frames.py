"""A prepared dataset as its users see it: labelled frames, decoded on demand."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import imagecodecs
import numpy as np
import safetensors.numpy

from microseg_jax.annotation import Annotation
from microseg_jax.datasets import likeness
from microseg_jax.datasets.sizes import ObjectSizes
from microseg_jax.formats.images import read_planes
from microseg_jax.formats.intensity import Rule
from microseg_jax.support import files


@dataclasses.dataclass(frozen=True)
class Frame:
    name: str
    pixels: np.ndarray  # [H,W,C] in the file's own depth.
    annotation: Annotation
    category: str = ""  # Of the whole frame, such as its species in EMDS.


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
    key: str  # Differs whenever the frames do.
    records: Mapping[str, Any]  # A TFDS data source for each split that is not empty.
    categories: Sequence[str]  # The kinds of frame, by which scores are broken down.
    class_names: Sequence[str]  # The kinds of object, where they are to be learned.
    separates_objects: bool  # The labels tell touching objects apart.
    channel: int | None
    intensity: Rule
    marks: Mapping[str, Mapping[str, str]]  # Split -> frame name -> `likeness.mark` of its pixels.
    objects: ObjectSizes  # Typical of the training frames.
    notes: Sequence[str]
    credit: str

    def size(self, split: str) -> int:
        return len(self.records.get(split, ()))

    def without_held_out(self, seen: Collection[str]) -> "Dataset":
        """Drops the validation and test frames that are copies of those that `seen` marks."""
        records, marks = dict(self.records), dict(self.marks)
        for split in records.keys() - {"train"}:
            named = list(marks[split].items())
            copies = likeness.among([mark for _, mark in named], seen)
            kept = [index for index, is_copy in enumerate(copies) if not is_copy]
            records[split], marks[split] = _Subset(records[split], kept), dict(named[index] for index in kept)
        if marks == self.marks:
            return self
        key = files.digest([self.key, marks])
        return dataclasses.replace(self, key=key, records=records, marks=marks)

    def frame(self, split: str, index: int) -> Frame:
        record = self.records[split][index]
        (image,) = read_planes(record["image"], self.channel)
        category = self.categories[record["label"]] if self.categories else ""
        return Frame(record["name"].decode(), image.pixels, decode_annotation(record["mask"]), category)


def encode_annotation(annotation: Annotation) -> bytes:
    # Not NumPy's own format, whose reader is not safe in threads on Python 3.11.
    arrays = {name: np.ascontiguousarray(array) for name, array in vars(annotation).items() if array is not None}
    return bytes(imagecodecs.zstd_encode(safetensors.numpy.save(arrays), level=1))


def decode_annotation(content: bytes) -> Annotation:
    return Annotation(**safetensors.numpy.load(bytes(imagecodecs.zstd_decode(content))))
