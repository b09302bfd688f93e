"""uint8 batches through Grain. A batch depends only on the seed and its step, so a run resumes anywhere."""

import itertools
from collections.abc import Callable, Iterator

import grain
import numpy as np

from microseg_jax.datasets.store import Store
from microseg_jax.formats.view import tile_starts
from microseg_jax.support import threads

Batch = dict[str, np.ndarray]
Place = tuple[int, int, int]  # Frame, top, left.

_MAX_VALIDATION_TILES = 1024


def training_places(store: Store, seed: int, object_share: float) -> Callable[[int], Place]:
    """Where the run's n-th sample lies. Crops hold an object `object_share` of the time, and else lie anywhere."""
    frames = grain.MapDataset.range(len(store)).shuffle(seed).repeat()

    def place(number: int) -> Place:
        random = np.random.default_rng([seed, number])
        if store.anchors and random.random() < object_share:
            frame, *point = store.anchors[random.integers(len(store.anchors))]
            corner = np.array(point) - random.uniform(0.1, 0.9, 2) * store.size
        else:
            frame = frames[number]
            # Drawn past the borders and pushed back in, or the frame's rim would hardly be seen.
            corner = random.uniform(0, store.shapes[frame]) - store.size / 2
        top, left = np.clip(corner.astype(int), 0, np.array(store.shapes[frame]) - store.size).tolist()
        return frame, top, left

    return place


def training_batches(
    store: Store, place: Callable[[int], Place], steps: range, batch_size: int, share: slice
) -> Iterator[Batch]:
    """This host's `share` of each step's batch: "sample" [B,S,S,4], and "number" [B], which seeds its augmentation."""

    def batch(step: int) -> Batch:
        numbers = (step * batch_size + np.arange(batch_size))[share]
        samples = np.stack([store.crop(*place(number)) for number in numbers.tolist()])
        return {"sample": samples, "number": numbers.astype(np.uint32)}

    return _prefetched(batch, steps)


def validation_places(store: Store) -> list[Place]:
    """Every frame once; as tiles, a fixed random choice of them where they are many."""
    places = [
        (frame, top, left)
        for frame, shape in enumerate(store.shapes)
        for top, left in itertools.product(*(tile_starts(side, store.size) for side in shape))
    ]
    chosen = np.random.default_rng(0).permutation(len(places))[: max(_MAX_VALIDATION_TILES, len(store))]
    return [places[index] for index in sorted(chosen)]


def validation_batches(store: Store, batch_size: int, share: slice) -> Iterator[Batch]:
    """Full batches, in which "valid" [B] is false for the padding."""
    places = validation_places(store)

    def batch(step: int) -> Batch:
        numbers = (step * batch_size + np.arange(batch_size))[share]
        samples = np.stack([store.crop(*places[number % len(places)]) for number in numbers])
        return {"sample": samples, "valid": numbers < len(places)}

    return _prefetched(batch, range(-(-len(places) // batch_size)))


def _prefetched(batch: Callable[[int], Batch], steps: range) -> Iterator[Batch]:
    options = grain.ReadOptions(num_threads=threads.WORKERS, prefetch_buffer_size=2 * threads.WORKERS)
    return iter(grain.MapDataset.source(steps).map(batch).to_iter_dataset(options))
