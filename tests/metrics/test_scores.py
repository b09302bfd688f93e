import math

import numpy as np
import pytest
from benchmark_metrics import pysodmetrics
from helpers import ellipse
from hypothesis import assume, given
from hypothesis import strategies as st
from medpy.metric import binary
from scipy import ndimage

from microseg_jax.annotation import Annotation
from microseg_jax.metrics import objects, scores
from microseg_jax.metrics.comparison import paired_difference
from microseg_jax.metrics.surface import surface_distances

seeds = st.integers(0, 9999)


def annotation(array):
    return Annotation.of_labels(array) if array.dtype.kind in "iu" else Annotation.of_mask(array > 0.5)


def score_arrays(name, prediction, truth, **options):
    probability = prediction if prediction.dtype.kind == "f" else None
    return scores.score_image(name, annotation(prediction), annotation(truth), probability, **options)


def blobs(seed, shape=(48, 60), level=0.08):
    return ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 2.5) > level


def summary(*pairs):
    return scores.summarise([score_arrays(str(index), *pair) for index, pair in enumerate(pairs)])


def assert_matches_pysodmetrics(*pairs):
    ours, theirs = summary(*((levels / np.float32(255), truth) for levels, truth in pairs)), pysodmetrics(pairs)
    assert {key: ours[key] for key in theirs} == pytest.approx(theirs, abs=1e-3)


@given(seeds)
def test_overlap_and_distances_match_medpy(seed):
    predicted, truth = blobs(seed), blobs(seed + 1)
    assume(predicted.any() and truth.any())
    oracles = {"dice": binary.dc, "jaccard": binary.jc, "recall": binary.recall, "precision": binary.precision}
    expected = {
        key: oracle(predicted, truth) for key, oracle in (oracles | {"asd": binary.asd, "hd95": binary.hd95}).items()
    }
    found = summary((predicted, truth))
    assert {key: found[key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize("count", [1, 5])
def test_stacked_distances_match_medpy_in_name_order(count):
    predicted, truth = (np.stack([blobs(seed + index, level=0) for index in range(count)]) for seed in (0, 9))
    found = [score_arrays(str(i), predicted[i], truth[i], keep_masks=True) for i in np.roll(range(count), 2)]
    expected = {"asd_stacked": binary.asd(predicted, truth), "hd95_stacked": binary.hd95(predicted, truth)}
    assert scores.stacked_distances(found) == pytest.approx(expected)


def test_empty_masks_are_never_skipped():
    empty, full = np.zeros((30, 40), bool), np.ones((30, 40), bool)
    assert surface_distances(empty, full) == surface_distances(full, empty) == (50, 50)
    found = summary((empty, empty), (empty, full))
    assert (found["dice"], found["dice_per_image"], found["asd"], found["accuracy"]) == (0, 0.5, 25, 0.5)


@given(seeds, st.sampled_from(["blobs", "empty", "full"]), st.sampled_from([(0, 255), (20, 90)]))
def test_structure_measures_match_pysodmetrics(seed, kind, span):
    pairs = []
    for index in (seed, seed + 1):
        truth = blobs(index) if kind == "blobs" else np.full((48, 60), kind == "full")
        guess = ndimage.uniform_filter(1.0 * (np.roll(truth, 2, 1) ^ blobs(index + 7, level=0.15)), 5)
        pairs.append((np.interp(guess, (0, 1), span).round().astype(np.uint8), truth))
    assert_matches_pysodmetrics(*pairs)


@pytest.mark.parametrize("level", [0, 100, 255])
@pytest.mark.parametrize("truth", [blobs(0), np.zeros((48, 60), bool), np.ones((48, 60), bool)])
def test_constant_maps_match_pysodmetrics(level, truth):
    assert_matches_pysodmetrics((np.full(truth.shape, level, np.uint8), truth))


def test_small_objects_far_apart_match_pysodmetrics():
    truth = sum(ellipse((700, 900), centre, 20, 12, 30) for centre in ((5, 5), (300, 420), (330, 560), (650, 880))) > 0
    noise = np.random.default_rng(0).integers(0, 3, truth.shape, np.uint8)
    assert_matches_pysodmetrics((ndimage.uniform_filter(np.roll(truth, 8, 0) * np.uint8(250), 11) + noise, truth))


def test_objects_match_one_to_one_at_half_iou():
    truth = np.array([[1, 1, 1, 1, 0, 2, 2, 2, 0, 3, 3, 4, 4, 0, 0]])
    guess = np.array([[1, 1, 0, 0, 0, 1, 0, 0, 0, 1, 1, 1, 1, 0, 1]], bool)
    found = summary((guess, truth))  # IoUs: 1/2; 1/3; 1/2 with each of two, and only one counts; none.
    assert (found["object_precision"], found["object_recall"], found["count_error"]) == (0.5, 0.5, 0)


def test_attributes():
    labels = np.zeros((100, 100), int)
    assert objects.attributes(Annotation(labels)) == []
    labels[10:20, 10:20] = 1
    assert objects.attributes(Annotation(labels)) == []
    labels[97:, 50:53] = 2
    assert objects.attributes(Annotation(labels)) == ["multiple_objects", "small_object", "out_of_view"]


def test_paired_difference_removes_what_both_variants_share():
    hits = np.random.default_rng(0).integers(100, 9000, (3, 40, 1))
    gain, low, high = paired_difference(hits * [9, 1, 1], hits * [8, 2, 2])
    assert (gain, low, high) == pytest.approx((0.1, 0.1, 0.1))


def test_the_interval_is_about_two_standard_errors_wide_each_way():
    hits = np.random.default_rng(0).normal(800, 50, (1, 400))
    gain, low, high = paired_difference(
        np.dstack([hits, 1000 - hits, 1000 - hits]), np.full((1, 400, 3), [800, 200, 200])
    )
    assert gain == pytest.approx(hits.mean() / 1000 - 0.8)
    assert high - low == pytest.approx(2 * 1.96 * hits.std() / 1000 / math.sqrt(400), rel=0.1)
