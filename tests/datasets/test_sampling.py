import functools

import jax
import numpy as np
import pytest
from helpers import photograph, tiny, two_discs
from hypothesis import given
from hypothesis import strategies as st

from microseg_jax.annotation import Annotation
from microseg_jax.datasets import markings, prepare, samples
from microseg_jax.datasets.augment import Augmentation
from microseg_jax.datasets.sampling import Sampler
from microseg_jax.formats.view import View, tile_starts
from microseg_jax.support.errors import UserError
from microseg_jax.training import inputs

TILES = {"data": {"tiles": True, "image_size": 64, "options": {"form": "frames", "count": 12}}}
KEYS = jax.random.split(jax.random.key(0), 8)


@functools.cache
def opened(tiles):
    config = tiny(TILES if tiles else None)
    dataset = prepare.prepare(config.data)
    return dataset, inputs.open_store(config, dataset)


def sampler(changes=None):
    dataset, store = opened(tiles=True)
    return Sampler(store, tiny(TILES | (changes or {})), dataset)


def packed(labels, classes=None):
    annotation = Annotation(Annotation.of_labels(labels).instances, classes)
    return samples.pack(photograph(labels), annotation, View(32, tiles=True))


@given(st.integers(0, 7), st.integers(0, 516 - 64), st.integers(0, 772 - 64), st.sampled_from([0, 19]))
def test_a_crop_is_that_part_of_the_frame_and_nothing_beyond_is_known(index, top, left, margin):
    dataset, store = opened(tiles=True)
    frame, window = dataset.frame("train", index), np.s_[top : top + 64 + 2 * margin, left : left + 64 + 2 * margin]
    rgb, instances, _, known, _ = samples.unpack(store.crop(index, top, left, margin=margin))
    assert np.array_equal(rgb, np.pad(frame.pixels, [(margin, margin)] * 2 + [(0, 0)], "symmetric")[window])
    assert np.array_equal(instances * known, np.pad(frame.annotation.instances, margin)[window])
    assert np.array_equal(known, np.pad(np.ones((516, 772), bool), margin)[window])


@functools.cache
def zooming():
    config = tiny({"data": {"tiles": True, "image_size": 64, "octaves": 3, "options": {"height": 300, "width": 400}}})
    dataset = prepare.prepare(config.data)
    return config, dataset, inputs.open_store(config, dataset)


@given(st.integers(0, 20), st.floats(0.25, 3), st.floats(0, 1), st.floats(0, 1))
def test_a_zoomed_crop_is_that_part_of_the_resized_frame(index, zoom, down, across):
    _, dataset, store = zooming()
    frame, top, left = dataset.frame("train", index), int(down * (300 * zoom - 64)), int(across * (400 * zoom - 64))
    rgb, instances, _, _, diameters = samples.unpack(store.crop(index, top, left, zoom))
    rows, columns = np.ix_(*(((start + np.arange(64) + 0.5) / zoom).astype(int) for start in (top, left)))
    truth = frame.annotation.instances[rows, columns]
    assert np.mean(instances == truth) > 0.93
    assert np.abs(rgb.astype(int) - frame.pixels[rows, columns]).mean() < 6
    agreed = (instances == truth) & (truth > 0)
    assert diameters[agreed] == pytest.approx(zoom * frame.annotation.diameters()[truth[agreed] - 1], rel=0.05)


def test_most_crops_of_a_zooming_model_show_objects_at_a_good_size_and_some_do_not():
    config, dataset, store = zooming()
    crops = map(Sampler(store, config, dataset).crop, range(600))
    seen = np.array([store.diameters[crop.frame] * crop.zoom for crop in crops])
    assert 0.75 < np.mean((seen > 30) & (seen < 100)) < 0.95
    assert seen.min() < 20 and seen.max() > 200


def test_most_crops_hold_an_object_and_some_do_not():
    store, crops = opened(tiles=True)[1], sampler()
    assert 0.7 < np.mean([samples.unpack(store.crop(*crops.crop(number)))[1].any() for number in range(300)]) < 0.87


@pytest.mark.parametrize(("alarms", "share"), [(0, 0), (8, 0.06), (400, 0.25)])
def test_crops_return_to_false_alarms_in_proportion_up_to_their_share(alarms, share):
    crops = sampler({"data.hard_share": 0.25})
    drawn = [crops.crop(number, [[3, 300, 400]] * alarms) for number in range(1000)]
    on_it = [frame == 3 and top <= 300 < top + 64 and left <= 400 < left + 64 for frame, top, left, _ in drawn]
    assert np.mean(on_it) == pytest.approx(share, abs=0.03)


def test_markings_are_drawn_on_their_share_of_the_samples():
    plain, marked = (
        next(sampler({"train.batch_size": 200, "augment.markings": share}).batches(range(1), slice(None)))["sample"]
        for share in (0, 0.4)
    )
    assert (plain != marked).any((1, 2, 3)).mean() == pytest.approx(0.4, abs=0.1)


@given(st.integers(0, 9999), st.sampled_from([32, 64, 192]))
def test_markings_add_no_object_and_remove_only_what_they_hide(seed, side):
    sample = np.full((side, side, samples.CHANNELS), 3, np.uint8)
    sample[..., :3] = 90, 110, 130
    before = sample.copy()
    marked = markings.drawn_on(sample, np.random.default_rng(seed))
    hidden = (marked[..., samples.LABELS] != 3).any(-1)
    assert np.array_equal(sample, before) and np.array_equal(marked[..., samples.KNOWN], sample[..., samples.KNOWN])
    assert not marked[hidden, samples.LABELS].any() and (marked[hidden, :3] != (90, 110, 130)).any(-1).all()


def test_each_pass_takes_every_frame_once_in_a_new_order():
    dataset, store = opened(tiles=False)
    crops, count = Sampler(store, tiny(), dataset), len(store)
    first, second = ([crops.crop(start + index) for index in range(count)] for start in (0, count))
    assert sorted(first) == sorted(second) == [(frame, 0, 0, 1) for frame in range(count)]
    assert first != second


def test_hosts_shares_make_up_the_batch_from_any_starting_step():
    crops = sampler({"train.batch_size": 6, "augment.paste": 0.5, "augment.markings": 0.5})
    whole = list(crops.batches(range(4), slice(None)))[3]
    shares = [next(crops.batches(range(3, 4), share)) for share in (slice(3), slice(3, 6))]
    assert all(np.array_equal(whole[key], np.concatenate([share[key] for share in shares])) for key in whole)


@pytest.mark.slow
def test_processes_cut_the_batches_that_threads_do():
    ours, theirs = (list(sampler({"train.readers": n}).batches(range(2, 7), slice(None))) for n in (2, 0))
    assert len(ours) == 5
    assert all(np.array_equal(a[key], b[key]) for a, b in zip(ours, theirs, strict=True) for key in b)


def test_readers_cannot_follow_false_alarms():
    with pytest.raises(UserError, match="hard_share to 0"):
        tiny({"train.readers": 2, "data.hard_share": 0.1})


@given(st.integers(1, 3000), st.sampled_from([32, 352]))
def test_tiles_cover_any_length_with_their_overlap(length, size):
    starts = tile_starts(length, size, size // 4)
    assert (starts[0], starts[-1] + size) == (0, max(length, size))
    assert (np.diff(starts) <= size - size // 4).all()


def test_augmentation_moves_image_and_labels_together():
    labels = two_discs(4, (96, 96))
    sample, still = packed(labels, np.array([5, 2])), {"flip": False, "rotate": 0, "scale": 0, "shift": 0}
    same = jax.jit(Augmentation(tiny({"augment": still}).augment))(KEYS[0], sample)
    np.testing.assert_allclose(same.image, sample[..., :3], atol=1e-3)
    assert np.array_equal(same.instances, Annotation.of_labels(labels).instances)
    seen = jax.device_get(
        jax.jit(jax.vmap(Augmentation(tiny({"augment.colour": 0.1}).augment), (0, None)))(KEYS, sample)
    )
    assert np.mean((seen.image.mean(-1) < 125) == (seen.instances > 0)) > 0.995
    assert np.array_equal(seen.classes, np.array([0, 5, 2])[seen.instances])
    assert len({each.tobytes() for each in seen.instances}) == 8
    rows, columns = np.moveaxis(seen.source.round().astype(int), -1, 0)
    inside = (np.minimum(rows, columns) >= 0) & (np.maximum(rows, columns) < 96)
    assert np.mean((labels[rows[inside], columns[inside]] > 0) == (seen.instances[inside] > 0)) > 0.99


def test_a_squeezed_disc_keeps_its_area_and_so_its_diameter():
    disc = np.hypot(*np.mgrid[-48:48, -48:48]) < 25
    augment = Augmentation(tiny({"augment": {"scale": 0, "shift": 0, "squeeze": 0.5}}).augment)
    seen = np.array(jax.jit(jax.vmap(augment, (0, None)))(KEYS, packed(disc.astype(np.int32))).instances) > 0
    aspects = seen.any(1).sum(1) / seen.any(2).sum(1)
    assert seen.sum((1, 2)) == pytest.approx(disc.sum(), rel=0.02)
    assert 0.64 < aspects.min() < 0.9 and 1.1 < aspects.max() < 1.55


def test_pasted_objects_show_and_get_numbers_of_their_own():
    sample = packed(two_discs(0, (96, 96)))
    augment = jax.vmap(Augmentation(tiny({"augment.paste": 1.0}).augment), (0, None, None, None))
    seen = jax.device_get(jax.jit(augment)(KEYS, sample, True, sample))
    assert np.mean((seen.image.mean(-1) < 125) == (seen.instances > 0)) > 0.99
    assert np.median([len(np.unique(each)) for each in seen.instances]) == 5
