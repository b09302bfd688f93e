"""Targets and decoding, with no network between them."""

import numpy as np
import pytest
from helpers import ellipse
from hypothesis import given
from hypothesis import strategies as st
from scipy import spatial, special
from scipy.cluster import hierarchy

from microseg_jax.annotation import Annotation
from microseg_jax.metrics import objects
from microseg_jax.tasks import agglomeration, classes, registry, sized
from microseg_jax.tasks.base import Labels
from microseg_jax.tasks.objects import OFFSETS

TASK = registry.build("objects")


def packed_cells(seed, shape=(70, 90), count=25):
    random = np.random.default_rng(seed)
    grid = np.indices((5, 5)).reshape(2, -1).T[:count]
    centres = (grid + random.uniform(0.25, 0.75, grid.shape)) * np.array(shape) / 5
    distance, nearest = spatial.KDTree(centres).query(np.indices(shape).transpose(1, 2, 0))
    return Annotation.of_labels((nearest + 1) * (distance < 11))


def affinities(instances):
    batch = instances[None]
    return TASK.targets(Labels(batch, batch, batch >= 0))["affinities"][0]


def perfect_maps(truth):
    """Where nothing was learned, beside the background, a network tends to say "together"."""
    return {"logits": truth.mask[..., None].astype(np.float32), "affinities": np.abs(affinities(truth.instances))}


def in_bands(maps, rows):
    height = len(maps["logits"])
    return ({head: each[top : top + rows] for head, each in maps.items()} for top in range(0, height, rows))


def test_an_affinity_says_whether_its_two_pixels_share_an_object():
    instances = packed_cells(0).instances
    found, random = affinities(instances), np.random.default_rng(0)
    for y, x, channel in random.integers(0, found.shape, (3000, 3)):
        dy, dx = OFFSETS[channel]
        ends = [instances[r, c] if 0 <= r < 70 and 0 <= c < 90 else 0 for r, c in ((y - dy, x - dx), (y + dy, x + dx))]
        assert found[y, x, channel] == (ends[0] == ends[1] if all(ends) else -1)


@pytest.mark.parametrize("axes", [(0,), (1,), (0, 1)])
def test_a_mirror_image_has_mirrored_affinities(axes):
    instances = packed_cells(1).instances
    restored = np.flip(affinities(np.flip(instances, axes)), axes)[..., TASK.mirrored("affinities", axes)]
    assert np.array_equal(restored, affinities(instances))


@given(st.integers(0, 999), st.integers(24, 80))
def test_packed_cells_come_back_whatever_the_bands(seed, rows):
    truth = packed_cells(seed)
    found = TASK.decode(in_bands(perfect_maps(truth), rows), (70, 90), 0.5).annotation
    matches = objects.match(found, truth)
    assert found.count == truth.count == matches.matched_75
    assert np.array_equal(found.mask, truth.mask)


def test_a_body_that_another_crosses_stays_one_object():
    under, over = (ellipse((120, 120), (60, 60), 55, 5, degrees) for degrees in (20, 100))
    truth = Annotation.of_labels(np.where(over, 2, under * 1))
    found = TASK.decode(in_bands(perfect_maps(truth), 96), (120, 120), 0.5).annotation
    assert (found.count, objects.match(found, truth).matched_75) == (2, 2)


@pytest.mark.parametrize(("width", "count"), [(5, 1), (20, 2)])
def test_a_doubtful_tip_joins_its_body_and_an_equal_neighbour_does_not(width, count):
    maps = perfect_maps(Annotation.of_labels(np.pad(np.repeat([[1] * 30 + [2] * width], 12, 0), 5)))
    maps["affinities"] = maps["affinities"].clip(0.4)
    assert TASK.decode([maps], maps["logits"].shape[:2], 0.5).annotation.count == count


@pytest.mark.parametrize(("joining", "count"), [(0.5, 1), (0.7, 2)])
def test_doubtful_neighbours_part_where_joining_takes_more(joining, count):
    maps = perfect_maps(Annotation.of_labels(np.pad(np.repeat([[1] * 20 + [2] * 20], 12, 0), 5)))
    maps["affinities"] = maps["affinities"].clip(0.6)
    assert TASK.decode([maps], (22, 50), 0.5, joining).annotation.count == count


def test_a_gap_in_a_boundary_does_not_join_two_objects():
    truth = Annotation.of_labels(np.pad(np.repeat([[1] * 20 + [2] * 20], 30, 0), 5))
    maps = perfect_maps(truth)
    maps["affinities"][18:23, :, :4] = 1
    assert TASK.decode([maps], (40, 50), 0.5).annotation.count == 2


@pytest.mark.parametrize("shape", [(35, 45), (161, 200)])
def test_objects_keep_apart_at_another_size(shape):
    truth = packed_cells(2)
    found = TASK.decode([perfect_maps(truth)], shape, 0.5).annotation
    assert (found.instances.shape, found.count) == (shape, truth.count)
    assert found.mask.mean() == pytest.approx(truth.mask.mean(), abs=0.02)


def test_an_empty_frame_and_a_full_one():
    for value in (0, 1):
        truth = Annotation(np.full((5, 300), value, np.int32))
        assert TASK.decode([perfect_maps(truth)], (5, 300), 0.5).annotation.count == value


@given(st.integers(0, 999))
def test_merging_is_average_linkage(seed):
    one, other = np.triu_indices(12, 1)
    affinity = np.random.default_rng(seed).beta(0.5, 0.5, len(one))
    links = agglomeration.summed(one, other, 1e9 * (affinity + 1j), 12)  # So many pairs that doubt plays no part.
    expected = hierarchy.fcluster(hierarchy.linkage(1 - affinity, "average"), 0.5, "distance")
    owners = agglomeration.owners(links, np.zeros(12), None, 0.5)
    assert np.array_equal(owners[one] == owners[other], expected[one] == expected[other])


def test_each_object_takes_the_class_that_most_of_it_votes_for():
    instances = np.array([[1, 1, 1, 1, 0, 2]], np.int32)
    probabilities = np.eye(3, dtype=np.float32)[[[2, 2, 2, 0, 0, 1]]]
    maps = {"logits": (instances > 0)[..., None] * np.float32(1), "classes": probabilities}
    found = registry.build("masks", classes=3).decode([maps], (1, 6), 0.5)
    winners, confidence = classes.vote(found.annotation.instances, found.ballots)
    assert (winners.tolist(), confidence.tolist()) == ([2, 1], [0.75, 1])


@pytest.mark.parametrize(
    ("affinity", "expected_area", "count"),
    [
        (0.6, None, 1),
        (0.6, 400, 2),
        (0.6, 800, 1),
        (0.95, 100, 1),
        (0.3, None, 2),
        (0.3, 400, 2),
        (0.3, 800, 1),
        (0.02, 800, 2),
    ],
)
def test_the_expected_size_decides_a_doubtful_boundary_and_no_clear_one(affinity, expected_area, count):
    halves = np.pad(np.kron([[1, 2]], np.ones((20, 20), int)), 15)
    maps = perfect_maps(Annotation(halves))
    maps["affinities"] = np.where(maps["affinities"], 1, affinity).astype(np.float32)
    if expected_area:
        diameter = 2 * np.sqrt(expected_area / np.pi)
        maps["sizes"] = np.full((*halves.shape, 1), special.expit(np.log2(diameter / sized.UNIT)))
    assert TASK.decode(in_bands(maps, 17), halves.shape, 0.5).annotation.count == count


def test_a_body_too_large_for_a_tile_is_not_cut_down_to_its_expected_size():
    halves = np.pad(np.kron([[1, 2]], np.ones((50, 50), int)), 15)
    maps = perfect_maps(Annotation(halves)) | {"sizes": np.full((*halves.shape, 1), special.expit(0.8))}
    maps["affinities"] = np.where(maps["affinities"], 1, 0.6).astype(np.float32)
    assert TASK.decode([maps], halves.shape, 0.5).annotation.count == 1
