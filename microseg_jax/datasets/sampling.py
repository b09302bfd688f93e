"""Which crops a run trains on. A batch depends only on the seed, its step and the given mistakes, so a run resumes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import grain
import numpy as np

from microseg_jax.datasets import markings
from microseg_jax.datasets.frames import Dataset
from microseg_jax.datasets.sizes import ObjectSizes
from microseg_jax.datasets.store import Store
from microseg_jax.formats import view
from microseg_jax.settings import Settings
from microseg_jax.support import threads

Point = Sequence[Any]  # Frame, row and column; and the zoom that these refer to, unless it is 1.

ROUND = 50  # Steps. The false alarms of one round are drawn again in the next.
_REVISITS = 3  # Of each false alarm in that round, at most. More would teach a rare labelling error by heart.
_FAR_SHARE = 0.25  # Of a zooming model's crops: those that show it how a wrong scale looks.
_NEAR_OCTAVES = 0.8  # How far the others stray at most.
_FARTHEST_ZOOM = 2.0  # The search for a scale enlarges no more.
_LEAST_FRAME = 0.7  # In tiles. It shrinks no frame more.


class Crop(NamedTuple):
    frame: int
    top: int
    left: int
    zoom: float = 1

    def point(self, row: float, column: float) -> list[Any]:
        point = [int(self.frame), self.top + round(row), self.left + round(column)]
        return point if self.zoom == 1 else [*point, self.zoom]


class Sampler:
    def __init__(self, store: Store, settings: Settings, dataset: Dataset) -> None:
        self._store, self._settings, chances = store, settings, dataset.chances("train")
        self._summed_chances = None if chances is None else np.cumsum(chances)
        # Of a mixture's many kinds of object, only the long ones are laid across each other.
        self._takes_paste = [not dataset.weights or ObjectSizes(*x.objects).are_long for x in dataset.facts["train"]]
        self._frames = grain.MapDataset.range(len(store)).shuffle(settings.seed).repeat()
        self._anchors = [(frame, *at) for frame, anchors in enumerate(store.anchors) for at in anchors]
        self._inhabited = [frame for frame, anchors in enumerate(store.anchors) if anchors]

    def crop(self, number: int, false_alarms: Sequence[Point] = ()) -> Crop:
        """Where the run's n-th sample lies: on a false alarm, on an object, or anywhere."""
        store, data = self._store, self._settings.data
        random = np.random.default_rng([self._settings.seed, number])
        hard_share = min(data.hard_share, _REVISITS * len(false_alarms) / (ROUND * self._settings.train.batch_size))
        if hard_share and random.random() < hard_share:
            return self._around(false_alarms[int(random.integers(len(false_alarms)))], random)
        on_object = bool(self._anchors) and random.random() < data.object_share
        if self._summed_chances is not None:
            frame = int(self._summed_chances[:-1].searchsorted(random.random(), side="right"))
        elif not on_object:
            frame = self._frames[number]
        elif self._settings.task == "masks" and not data.zooms:
            return self._around(self._anchors[random.integers(len(self._anchors))], random)
        else:  # Counts are judged image by image, so a crowded frame must not drown out the others.
            frame = self._inhabited[random.integers(len(self._inhabited))]
        zoom = self._zoom(frame, random) if data.zooms else 1
        if on_object and store.anchors[frame]:
            return self._on_an_object(frame, zoom, random)
        # Drawn past the borders and pushed back in, or the frame's rim would hardly be seen.
        return self._inside(frame, zoom * random.uniform(0, store.shapes[frame]) - store.size / 2, zoom)

    def batches(
        self, steps: range, share: slice, false_alarms: Sequence[Point] = ()
    ) -> Iterator[dict[str, np.ndarray]]:
        """This host's `share` of each step's batch.

        "sample" is [B,S,S,CHANNELS], with the margin; "number" [B] seeds its augmentation; and "pasted" is a second
        sample from the same frame, if objects are to be pasted.
        """
        batch_size, margin = self._settings.train.batch_size, self._settings.margin

        def read(crop: Crop) -> np.ndarray:
            return self._store.crop(*crop, margin=margin)

        def batch(step: int) -> dict[str, np.ndarray]:
            numbers = (step * batch_size + np.arange(batch_size))[share]
            crops = [self.crop(number, false_alarms) for number in numbers.tolist()]
            samples = [self._marked(read(crop), number) for crop, number in zip(crops, numbers.tolist(), strict=True)]
            arrays = {"sample": np.stack(samples), "number": numbers.astype(np.uint32)}
            if self._settings.augment.paste:
                arrays["pasted"] = np.zeros_like(arrays["sample"])
                for row, (crop, number) in enumerate(zip(crops, numbers.tolist(), strict=True)):
                    if self._takes_paste[crop.frame]:
                        arrays["pasted"][row] = read(self._partner(crop, number))
            return arrays

        batches = grain.MapDataset.source(steps).map(batch)
        if readers := self._settings.train.readers:
            in_each = batches.to_iter_dataset(grain.ReadOptions(num_threads=0, prefetch_buffer_size=0))
            return iter(in_each.mp_prefetch(grain.MultiprocessingOptions(readers, per_worker_buffer_size=2)))
        return iter(batches.to_iter_dataset(grain.ReadOptions(threads.WORKERS, 2 * threads.WORKERS)))

    def _marked(self, sample: np.ndarray, number: int) -> np.ndarray:
        random = np.random.default_rng([self._settings.seed, number, 2])
        return markings.drawn_on(sample, random) if random.random() < self._settings.augment.markings else sample

    def _partner(self, crop: Crop, number: int) -> Crop:
        if not self._store.anchors[crop.frame]:
            return crop
        return self._on_an_object(crop.frame, crop.zoom, np.random.default_rng([self._settings.seed, number, 1]))

    def _zoom(self, frame: int, random: np.random.Generator) -> float:
        store, octaves = self._store, self._settings.data.octaves
        right = view.zoom_for(store.diameters[frame]) if store.diameters[frame] else 1
        if random.random() >= _FAR_SHARE and store.diameters[frame]:
            return right * 2 ** random.triangular(-_NEAR_OCTAVES, 0, _NEAR_OCTAVES)
        least = min(max(right / 2**octaves, _LEAST_FRAME * store.size / max(store.shapes[frame])), right)
        # A frame of dirt alone is enlarged as far as it would be if the dirt were taken for cells.
        most = max(min(right * 2**octaves, _FARTHEST_ZOOM if store.diameters[frame] else view.MAX_ZOOM), right)
        return float(2 ** random.uniform(np.log2(least), np.log2(most)))

    def _on_an_object(self, frame: int, zoom: float, random: np.random.Generator) -> Crop:
        anchors = self._store.anchors[frame]
        at = zoom * np.array(anchors[random.integers(len(anchors))])
        if self._settings.data.zooms:  # Or a body larger than a tile would show only its middle.
            at += random.uniform(-0.5, 0.5, 2) * max(zoom * self._store.diameters[frame] - self._store.size / 2, 0)
        return self._around((frame, *at, zoom), random)

    def _around(self, point: Point, random: np.random.Generator) -> Crop:
        frame, row, column, *zoom = point
        return self._inside(frame, np.array([row, column]) - random.uniform(0.1, 0.9, 2) * self._store.size, *zoom)

    def _inside(self, frame: int, corner: np.ndarray, zoom: float = 1) -> Crop:
        last = (zoom * np.array(self._store.shapes[frame])).astype(int) - self._store.size
        top, left = np.clip(corner.astype(int), 0, last.clip(0)).tolist()
        return Crop(frame, top, left, zoom)
