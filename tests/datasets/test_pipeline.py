import functools
import itertools

import jax
import numpy as np
import pytest
from helpers import photograph, tiny, two_discs
from hypothesis import given
from hypothesis import strategies as st
from microseg_jax.tfds_builders import prepare

from microseg_jax.datasets import pipeline
from microseg_jax.datasets.augment import Augmentation
from microseg_jax.formats.view import tile_starts
from microseg_jax.training import inputs

TILES = {"data": {"tiles": True, "image_size": 64, "options": {"form": "frames", "count": 12}}}


@functools.cache
def opened(tiles):
    config = tiny(TILES if tiles else None)
    dataset = prepare.prepare(config.data)
    return dataset, inputs.open_stores(config, dataset)["train"]


@given(st.integers(0, 7), st.integers(0, 516 - 64), st.integers(0, 772 - 64))
def test_a_crop_is_that_part_of_the_frame(index, top, left):
    dataset, store = opened(tiles=True)
    frame = dataset.frame("train", index)
    expected = np.dstack([frame.pixels, frame.annotation.mask])[top : top + 64, left : left + 64]
    assert np.array_equal(store.crop(index, top, left), expected)


def test_most_crops_hold_an_object_and_some_do_not():
    _, store = opened(tiles=True)
    place = pipeline.training_places(store, 0, 0.75)
    assert 0.7 < np.mean([store.crop(*place(number))[..., 3].any() for number in range(300)]) < 0.87


def test_each_pass_takes_every_frame_once_in_a_new_order():
    _, store = opened(tiles=False)
    place, count = pipeline.training_places(store, 0, 0.75), len(store)
    first, second = ([place(start + index) for index in range(count)] for start in (0, count))
    assert sorted(first) == sorted(second) == [(frame, 0, 0) for frame in range(count)]
    assert first != second


def test_hosts_shares_make_up_the_batch_from_any_starting_step():
    _, store = opened(tiles=True)
    batches = functools.partial(pipeline.training_batches, store, pipeline.training_places(store, 1, 0.5))
    whole = list(batches(range(4), 6, slice(None)))[3]
    shares = [next(batches(range(3, 4), 6, share)) for share in (slice(3), slice(3, 6))]
    assert all(np.array_equal(whole[key], np.concatenate([share[key] for share in shares])) for key in whole)


@pytest.mark.parametrize("batch_size", [2, 8, 64])
def test_validation_counts_every_frame_once(batch_size):
    _, store = opened(tiles=False)
    shares = slice(batch_size // 2), slice(batch_size // 2, None)
    batches = itertools.chain(*(pipeline.validation_batches(store, batch_size, share) for share in shares))
    seen = sorted(sample.tobytes() for batch in batches for sample in batch["sample"][batch["valid"]])
    assert seen == sorted(store.crop(frame).tobytes() for frame in range(len(store)))


@given(st.integers(1, 3000), st.sampled_from([32, 352]))
def test_tiles_cover_any_length_with_their_overlap(length, size):
    starts = tile_starts(length, size, size // 4)
    assert (starts[0], starts[-1] + size) == (0, max(length, size))
    assert (np.diff(starts) <= size - size // 4).all()


def test_augmentation_moves_image_and_mask_together():
    labels = two_discs(4, (96, 96))
    sample, keys = np.dstack([photograph(labels), labels > 0]), jax.random.split(jax.random.key(0), 8)
    image, mask = jax.jit(Augmentation())(keys[0], sample)
    np.testing.assert_allclose(np.dstack([image, mask]), sample, atol=1e-3)
    images, masks = jax.jit(jax.vmap(Augmentation(True, 180, 0.2, 0.1, 0.1), (0, None)))(keys, sample)
    assert np.mean((images.mean(-1) < 125) == masks[..., 0]) > 0.995
    assert len({np.asarray(mask).tobytes() for mask in masks}) == 8
