"""Frames decoded once, at the network's scale, and kept on disk in small blocks.

A crop reads only the blocks under it, so neither time nor memory depends on the size or the number of frames.
"""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
from array_record.python import array_record_data_source, array_record_module
from skimage.measure import label, regionprops

from microseg_jax.annotation import Annotation
from microseg_jax.datasets import samples
from microseg_jax.datasets.frames import Dataset
from microseg_jax.formats import intensity
from microseg_jax.formats.view import View
from microseg_jax.support import console, files, threads

FORMAT_VERSION = 2  # Part of the cache key.
_TILE_BLOCK = 128
_RECORDS, _INDEX = "train.array_record", "train.json"


def write(folder: Path, dataset: Dataset, view: View, separate: bool) -> None:
    """Stores the training split. Unless they are to be `separate`, objects that touch share an anchor."""
    block = _TILE_BLOCK if view.tiles else view.size

    def cut(index: int) -> tuple[dict[str, Any], list[bytes]]:
        frame = dataset.frame("train", index)
        sample = samples.pack(intensity.to_rgb(frame.pixels, dataset.intensity), frame.annotation, view)
        shape, anchors = sample.shape[:2], _anchors(sample, separate) if view.tiles else []
        sample = np.pad(sample, [(0, -side % block) for side in shape] + [(0, 0)])
        corners = itertools.product(*(range(0, side, block) for side in shape))
        # Channel by channel, because that compresses better.
        blocks = [sample[y : y + block, x : x + block].transpose(2, 0, 1).tobytes() for y, x in corners]
        return {"shape": shape, "anchors": anchors}, blocks

    frames, first = [], 0
    writer = array_record_module.ArrayRecordWriter(str(folder / _RECORDS), "group_size:1,zstd:1")
    count = dataset.size("train")
    for frame, blocks in console.progress(threads.ordered_map(cut, range(count)), "Decoding", total=count):
        for data in blocks:
            writer.write(data)
        frames.append(frame | {"first": first})
        first += len(blocks)
    writer.close()
    files.write_json(folder / _INDEX, {"size": view.size, "block": block, "frames": frames})


def _anchors(sample: np.ndarray, separate: bool) -> list[list[int]]:
    """A point inside each object."""
    _, instances, *_ = samples.unpack(sample)
    parts = label(instances) if separate else Annotation.of_mask(instances > 0).instances
    return [region.coords[len(region.coords) // 2].tolist() for region in regionprops(parts)]


class Store:
    def __init__(self, folder: Path) -> None:
        index = files.read_json(folder / _INDEX)
        self.size: int = index["size"]
        self.shapes: list[list[int]] = [frame["shape"] for frame in index["frames"]]
        self.anchors: list[list[list[int]]] = [frame["anchors"] for frame in index["frames"]]
        self._block: int = index["block"]
        self._first: list[int] = [frame["first"] for frame in index["frames"]]
        self._records = array_record_data_source.ArrayRecordDataSource(str(folder / _RECORDS))

    def __len__(self) -> int:
        return len(self.shapes)

    def crop(self, frame: int, top: int = 0, left: int = 0, margin: int = 0) -> np.ndarray:
        """A sample of `size` with `margin` around it. What lies beyond the frame is mirrored, and not known."""
        block, (height, width) = self._block, self.shapes[frame]
        start, end = np.array([top, left]) - margin, np.array([top, left]) + self.size + margin
        (y0, x0), (y1, x1) = start.clip(0), np.minimum(end, (height, width))
        blocks_across = -(-width // block)

        def read(row: int, column: int) -> np.ndarray:
            data = self._records[self._first[frame] + row * blocks_across + column]
            return np.frombuffer(data, np.uint8).reshape(samples.CHANNELS, block, block)

        rows, columns = (range(first // block, (last - 1) // block + 1) for first, last in ((y0, y1), (x0, x1)))
        area = np.block([[read(row, column) for column in columns] for row in rows])
        area = area[:, y0 % block :, x0 % block :][:, : y1 - y0, : x1 - x0]
        beyond = (y0 - start[0], end[0] - y1), (x0 - start[1], end[1] - x1)
        sample = np.pad(area, ((0, 0), *beyond), mode="symmetric")
        sample[samples.KNOWN] = np.pad(area[samples.KNOWN], beyond)
        return sample.transpose(1, 2, 0)
