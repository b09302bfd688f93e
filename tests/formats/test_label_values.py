"""What a mask's values mean: objects however they are numbered, classes, and pixels that nobody labelled."""

import csv

import imagecodecs
import numpy as np
import pytest
from helpers import ellipse, save
from hypothesis import given
from hypothesis import strategies as st
from mask_reading import COLOURS, read, read_files, refusal
from scipy import ndimage, spatial

from microseg_jax.formats import masks
from microseg_jax.formats.images import read_planes

EIGHT = np.ones((3, 3))


def counts(arrays, **flags):
    return [each.count for each in read(arrays, **flags)[1]]


def same_objects(found, drawn):
    pairs = np.unique(found.astype(np.int64) << 32 | drawn)
    return np.array_equal(found > 0, drawn > 0) and len(pairs) == len(np.unique(found)) == len(np.unique(drawn))


def discs(*values, dtype=np.uint8):
    """A disc for each value, in rows of four."""
    labels = np.zeros((30 * (len(values) // 4 + 2), 130), dtype)
    for index, value in enumerate(values):
        labels[ellipse(labels.shape, (18 + 30 * (index // 4), 18 + 30 * (index % 4)), 8, 8)] = value
    return labels


def packed(count, side, seed=0, margin=6):
    """Touching cells that fill a square, numbered from 1 in random order, each in one piece."""
    seeds = np.random.default_rng(seed).uniform(0, side, (count, 2))
    cells = spatial.KDTree(seeds).query(np.argwhere(np.ones((side, side))))[1].reshape(side, side) + 1
    for number, box in enumerate(ndimage.find_objects(cells), 1):
        if box and ndimage.label(cells[box] == number, EIGHT)[1] > 1:
            cells[box][cells[box] == number] = 0
    return np.pad(cells, margin).astype(np.int32)


def with_few_colours(labels):
    """The lowest value that no neighbour has."""
    coloured = np.zeros(labels.shape, np.uint8)
    for number in np.unique(labels)[1:]:
        taken = coloured[ndimage.binary_dilation(labels == number, EIGHT)]
        coloured[labels == number] = min(set(range(1, 20)) - set(taken))
    return coloured


def rimmed(labels, inside, rim):
    return np.where(ndimage.binary_erosion(labels > 0, iterations=3), inside, rim * (labels > 0)).astype(np.uint8)


def biofilm(seed):
    return np.random.default_rng(seed).integers(1, 4, 401).astype(np.uint8)[packed(400, 160)] * (packed(400, 160) > 0)


@pytest.mark.parametrize(
    "arrays",
    [
        [rimmed(discs(1, 1, 1, 1), 1, 2)] * 2,
        [rimmed(discs(1), 2, 1)] * 2,
        [np.maximum(discs(1, 1, 1, 1), np.roll(discs(2, 2, 2, 2), 9, 0))] * 2,
        [discs(1, 1), discs(2, 2), discs(3, 3, 3)],
        [discs(value) for value in (1, 2, 3, 4, 5) * 4],
        [biofilm(0), biofilm(1)],
    ],
    ids=["inside and edge", "a nucleus in a cell", "head and tail", "a class a mask", "one of a species", "biofilm"],
)
def test_classes_that_resemble_labels(arrays):
    assert "several classes" in refusal(arrays)


@pytest.mark.parametrize(
    "numbers",
    [
        [(1, 2, 3, 4), (255,) * 4, (255,) * 3, (1,) * 5],
        [(3, 9, 17, 40)] * 3,
        [(5, 9)] * 3,
        [(1,), (1,), (1,), (1, 2)],
        [(7,), (8,), (9,)],
        [(11, 12), (13, 14), (15,)],
        [(253, 254, 255), (254, 255, 256)],
        [(17, 90, 201, 255)] * 2,
        [(1, 2, 3, 4, 5, 6, 1)] * 2,
    ],
    ids=["binary among them", "gaps", "tracked", "mostly one", "one each", "unique", "past 255", "random", "a slip"],
)
def test_each_disc_is_an_object_however_it_is_numbered(numbers):
    settled, found = read([discs(*values, dtype=np.uint16) for values in numbers])
    assert settled.separates_objects
    assert [each.count for each in found] == [len(values) for values in numbers]


@given(st.lists(st.integers(256, 60_000), min_size=2, max_size=12, unique=True))
def test_objects_are_numbered_in_the_order_of_their_labels(values):
    labels = discs(*values, dtype=np.uint16)
    assert np.array_equal(read([labels])[1][0].instances, np.searchsorted([0, *sorted(values)], labels))


@given(st.integers(0, 99), st.integers(100, 250), st.integers(7, 40), st.sampled_from([0, 6]))
def test_tiny_touching_cells_are_not_blur(seed, count, area, margin):
    labels = packed(count, round((count * area) ** 0.5), seed, margin)
    assert same_objects(read([labels.astype(np.uint8)])[1][0].instances, labels)


@given(st.floats(0.5, 3), st.integers(3, 20), st.sampled_from([200, 255, 65535]))
def test_blur_is_not_labels(sigma, radius, paint):
    blurred = (ndimage.gaussian_filter(ellipse((60, 70), (30, 33), radius, 12) * 1.0, sigma) * paint).round()
    (found,) = read([blurred.astype(np.uint16)])[1]
    assert found.count == 1
    assert np.array_equal(found.mask, blurred > blurred.max() / 2)


@pytest.mark.parametrize("count", [300, 1200])
def test_numbers_that_wrap_around_in_8_bits(count):
    labels = packed(count, 8 * round(count**0.5))
    wrapped = np.where(labels, (labels - 1) % 255 + 1, 0).astype(np.uint8)
    parts = sum(ndimage.label(wrapped == value, EIGHT)[1] for value in range(1, 256))
    assert counts([wrapped]) == [parts]
    assert parts > 0.98 * count


@pytest.mark.parametrize("count", [12, 150])
def test_packed_cells_in_few_colours(count):
    drawn = [packed(count, 14 * round(count**0.5), seed) for seed in range(3)]
    _, found = read([with_few_colours(labels) for labels in drawn])
    assert all(same_objects(ours.instances, labels) for ours, labels in zip(found, drawn, strict=True))


def test_a_second_value_only_where_cells_touch():
    labels = np.maximum(discs(*[1] * 12), np.roll(discs(2, 2, *[0] * 10), 15, 1))
    assert counts([labels] * 2) == [14, 14]


def test_reused_numbers_that_look_like_classes_take_a_flag():
    arrays = [discs(1, 2, 3, 1, 2, 3, 1, 2)]
    assert "--foreground=instances" in refusal(arrays)
    assert counts(arrays, foreground="instances") == [8]


@pytest.mark.parametrize("bars", [1, 3])
def test_crossed_bodies_stay_whole(bars):
    labels = np.zeros((170, 170), np.uint8)
    for index in range(bars):
        labels[45 + 35 * index : 51 + 35 * index, 5:165] = 1 + index
    for index in range(bars):
        labels[5:165, 45 + 35 * index : 51 + 35 * index] = 1 + bars + index
    turned = ndimage.rotate(labels, 30, order=0)
    assert all(
        same_objects(found.instances, m) for found, m in zip(read([labels, turned])[1], [labels, turned], strict=True)
    )


def test_a_crossed_body_stays_whole_among_reused_numbers():
    labels = np.pad(discs(*[1, 2] * 4), ((0, 80), (0, 0)))
    labels[150:156, 10:120], labels[110:195, 60:66] = 1, 2
    assert counts([labels], foreground="instances") == [10]


@pytest.mark.parametrize("cell", [(12, 12), (6, 40), (40, 6)], ids=["round", "end to end", "side by side"])
def test_the_outer_cells_of_a_row_of_three_are_not_one_crossed_body(cell):
    assert counts([np.pad(np.kron([[1, 2, 1]], np.ones(cell, np.uint8)), 9)]) == [3]


def test_crumbs_and_pieces_cut_by_the_edge_stay_with_their_object():
    labels = discs(1, 2, 3)
    labels[50, 100] = 1
    labels[-4:, 20:30] = labels[-4:, 36:44] = 4
    assert counts([labels]) == [4]


def banded(labels, value):
    labels = labels.copy()
    labels[15:21] = value
    return labels


@pytest.mark.parametrize(("value", "dtype"), [(255, np.uint8), (255, np.uint16), (65535, np.uint16), (-1, np.int16)])
def test_a_band_that_is_not_labelled(value, dtype):
    arrays = [banded(discs(*range(1, count + 1), dtype=dtype), value) for count in (0, 1, 3, 6)]
    settled, found = read(arrays)
    assert f"{value} is not labelled" in settled.description
    assert [each.count for each in found] == [0, 1, 3, 6]
    for each, values in zip(found, arrays, strict=True):
        assert np.array_equal(each.known, values != value)
        assert np.array_equal(each.mask, (values != value) & (values != 0))


@pytest.mark.parametrize("shrink", [1, 3])
@pytest.mark.parametrize("numbers", [(1, 2, 3, 4), (1, 1, 1, 1)])
def test_void_borders_around_objects(numbers, shrink):
    labels = discs(*numbers)[::shrink, ::shrink]
    border = ndimage.binary_dilation(labels > 0, EIGHT) & (labels == 0)
    (found,) = read([labels + 255 * border.astype(np.uint8)])[1]
    assert found.count == 4
    assert np.array_equal(found.known, ~border)


@pytest.mark.parametrize("arrays", [[discs(1, 2, 3, 255)], [banded(discs(1, 2, 3), 255), discs(255, 255, 255, 255)]])
def test_a_255_that_may_be_an_object_is_asked_about(arrays):
    assert "--unlabelled=255" in refusal(arrays)
    assert counts(arrays, unlabelled="255")[0] == 3
    assert counts(arrays, unlabelled="none")[-1] == 4


def test_any_value_can_be_named_as_not_labelled():
    colours = masks.values_of(next(read_planes(imagecodecs.png_encode(COLOURS[banded(discs(1, 1), 2)]))))
    for values, name in ((banded(discs(255, 255), 128), "128"), (colours, "#" + COLOURS[2].tobytes().hex())):
        (found,) = read([values], unlabelled=name)[1]
        assert found.known.sum() == found.known.size - 6 * 130
        assert not found.mask[15:21].any()
    assert "no mask holds the unlabelled value 9" in read([discs(1)], unlabelled="9")[0].description
    assert "not understood" in refusal([discs(1)], unlabelled="void")


def test_scribbles_on_an_unlabelled_ground():
    scribbles = discs(1, 2, 1)
    assert "--foreground" in refusal([scribbles], unlabelled="0")
    (found,) = read([scribbles], "1", "0")[1]
    assert found.count == 2
    assert np.array_equal(found.known, scribbles > 0)


def test_every_class_keeps_its_name_across_the_dataset():
    touching = np.maximum(discs(7, 7), np.roll(discs(2), 9, 0))
    arrays = [touching, discs(9, 7), discs(), discs(9)]
    arrays[-1][-9:] = 255
    settled, found = read(arrays, "classes")
    assert settled.class_names == ("2", "7", "9")
    assert [each.count for each in found] == [3, 2, 0, 1]
    for each, values in zip(found, arrays, strict=True):
        assert np.array_equal(np.append(0, np.array([2, 7, 9])[each.classes])[each.instances], values % 255)


def test_colours_name_their_classes(tmp_path):
    rgb = np.array([[255, 255, 255], [255, 0, 0], [0, 0, 255]], np.uint8)[discs(1, 2, 1)]
    settled, (found,) = read_files([save(tmp_path / "a.png", rgb)], "classes")
    assert (settled.class_names, found.classes.tolist()) == (("#0000ff", "#ff0000"), [1, 0, 1])
    assert "cannot be classes" in refusal([packed(100, 80)], foreground="classes")


@pytest.mark.parametrize("numbers", [60_000, 255])
def test_sixty_thousand_objects_are_counted(numbers):
    grid = (np.arange(60_000, dtype=np.int32) % numbers + 1).reshape(240, 250)
    assert counts([np.kron(grid, np.pad(np.ones((4, 4), np.int32), (0, 1)))]) == [60_000]


def test_real_worms_that_cross_are_counted_once(real_data):
    with open(real_data("BBBC010-counts.csv")) as file:
        worms = {row["well"]: int(row["worms"]) for row in csv.DictReader(file)}
    _, found = read_files([real_data("BBBC010-worms") / f"{well}.png" for well in worms])
    assert [each.count for each in found] == list(worms.values())


def test_two_real_numbers_that_were_each_given_to_two_cells(real_data):
    assert read_files(list(real_data("microbes/ecoli-fluorescent/masks").iterdir()))[1][0].count == 936 + 2
