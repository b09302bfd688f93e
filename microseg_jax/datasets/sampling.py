"""Which crops a run trains on. A batch depends only on the seed, its step and the given mistakes, so a run resumes."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import grain
import numpy as np

from microseg_jax.datasets.store import Store
from microseg_jax.settings import Settings
from microseg_jax.support import threads

Point = Sequence[int]  # Frame, row, column.

ROUND = 50  # Steps. The false alarms of one round are drawn again in the next.
_REVISITS = 3  # Of each false alarm in that round, at most. More would teach a rare labelling error by heart.


class Crop(NamedTuple):
    frame: int
    top: int
    left: int


class Sampler:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self._settings = store, settings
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
        if self._anchors and random.random() < data.object_share:
            if self._settings.task == "masks":
                return self._around(self._anchors[random.integers(len(self._anchors))], random)
            # Counts are judged image by image, so a crowded frame must not drown out the others.
            return self._on_an_object(self._inhabited[random.integers(len(self._inhabited))], random)
        frame = self._frames[number]
        # Drawn past the borders and pushed back in, or the frame's rim would hardly be seen.
        return self._inside(frame, random.uniform(0, store.shapes[frame]) - store.size / 2)

    def batches(
        self, steps: range, share: slice, false_alarms: Sequence[Point] = ()
    ) -> Iterator[dict[str, np.ndarray]]:
        """This host's `share` of each step's batch.

        "sample" is [B,S,S,CHANNELS], with the margin; "number" [B] seeds its augmentation; and "pasted" is a second
        sample from the same frame, if objects are to be pasted.
        """
        batch_size, margin = self._settings.train.batch_size, self._settings.margin

        def read(crops: Sequence[Crop]) -> np.ndarray:
            return np.stack([self._store.crop(*crop, margin) for crop in crops])

        def batch(step: int) -> dict[str, np.ndarray]:
            numbers = (step * batch_size + np.arange(batch_size))[share]
            crops = [self.crop(number, false_alarms) for number in numbers.tolist()]
            arrays = {"sample": read(crops), "number": numbers.astype(np.uint32)}
            if self._settings.augment.paste:
                arrays["pasted"] = read([self._partner(*each) for each in zip(crops, numbers.tolist(), strict=True)])
            return arrays

        options = grain.ReadOptions(num_threads=threads.WORKERS, prefetch_buffer_size=2 * threads.WORKERS)
        return iter(grain.MapDataset.source(steps).map(batch).to_iter_dataset(options))

    def _partner(self, crop: Crop, number: int) -> Crop:
        if not self._store.anchors[crop.frame]:
            return crop
        return self._on_an_object(crop.frame, np.random.default_rng([self._settings.seed, number, 1]))

    def _on_an_object(self, frame: int, random: np.random.Generator) -> Crop:
        anchors = self._store.anchors[frame]
        return self._around((frame, *anchors[random.integers(len(anchors))]), random)

    def _around(self, point: Point, random: np.random.Generator) -> Crop:
        frame, *at = point
        return self._inside(frame, np.array(at) - random.uniform(0.1, 0.9, 2) * self._store.size)

    def _inside(self, frame: int, corner: np.ndarray) -> Crop:
        last = np.array(self._store.shapes[frame]) - self._store.size
        return Crop(frame, *np.clip(corner.astype(int), 0, last).tolist())
