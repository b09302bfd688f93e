"""Frames decoded once, at the network's scale, and kept on disk in small blocks.

A crop reads only the blocks under it, so neither time nor memory depends on the size or the number of frames.
"""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import skimage
from array_record.python import array_record_data_source, array_record_module

from microseg_jax.annotation import Annotation
from microseg_jax.datasets.frames import Dataset
from microseg_jax.formats import intensity
from microseg_jax.formats.view import View
from microseg_jax.support import console, files, threads

FORMAT_VERSION = 1  # Part of the cache key.
_TILE_BLOCK = 128


def write(folder: Path, dataset: Dataset, split: str, view: View) -> None:
    block = _TILE_BLOCK if view.tiles else view.size

    def cut(index: int) -> tuple[dict[str, Any], list[bytes]]:
        frame = dataset.frame(split, index)
        mask = view(frame.annotation.mask)
        sample = np.dstack([view(intensity.to_rgb(frame.pixels, dataset.intensity)), mask])
        anchors = (
            [
                region.coords[len(region.coords) // 2].tolist()
                for region in skimage.measure.regionprops(Annotation.of_mask(mask).instances)
            ]
            if view.tiles
            else []
        )
        sample = np.pad(sample, [(0, -side % block) for side in mask.shape] + [(0, 0)])
        corners = itertools.product(*(range(0, side, block) for side in mask.shape))
        # Channel by channel, because that compresses better.
        blocks = [sample[y : y + block, x : x + block].transpose(2, 0, 1).tobytes() for y, x in corners]
        return {"shape": mask.shape, "anchors": anchors}, blocks

    frames, first = [], 0
    writer = array_record_module.ArrayRecordWriter(str(folder / f"{split}.array_record"), "group_size:1,zstd:1")
    count = dataset.size(split)
    for frame, blocks in console.progress(threads.ordered_map(cut, range(count)), "Decoding", total=count):
        for data in blocks:
            writer.write(data)
        frames.append(frame | {"first": first})
        first += len(blocks)
    writer.close()
    files.write_json(folder / f"{split}.json", {"size": view.size, "block": block, "frames": frames})


class Store:
    def __init__(self, folder: Path, split: str) -> None:
        index = files.read_json(folder / f"{split}.json")
        self.size: int = index["size"]
        self.shapes: list[list[int]] = [frame["shape"] for frame in index["frames"]]
        # A point inside each object: frame, row, column.
        self.anchors = [(number, *at) for number, frame in enumerate(index["frames"]) for at in frame["anchors"]]
        self._block: int = index["block"]
        self._first: list[int] = [frame["first"] for frame in index["frames"]]
        self._records = array_record_data_source.ArrayRecordDataSource(str(folder / f"{split}.array_record"))

    def __len__(self) -> int:
        return len(self.shapes)

    def crop(self, frame: int, top: int = 0, left: int = 0) -> np.ndarray:
        """uint8 [size,size,4]: RGB and a 0/1 mask."""
        block, size = self._block, self.size
        blocks_across = -(-self.shapes[frame][1] // block)
        rows, columns = (range(start // block, (start + size - 1) // block + 1) for start in (top, left))

        def read(row: int, column: int) -> np.ndarray:
            data = self._records[self._first[frame] + row * blocks_across + column]
            return np.frombuffer(data, np.uint8).reshape(4, block, block)

        area = np.block([[read(row, column) for column in columns] for row in rows])
        return area[:, top % block :, left % block :][:, :size, :size].transpose(1, 2, 0)
