import io
import math
import zipfile

import numpy as np
import pytest
import roifile
import skimage
from helpers import ellipse
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, spatial, special

from microseg_jax.analysis import exports, measurements
from microseg_jax.analysis.result import Result
from microseg_jax.annotation import Annotation
from microseg_jax.tasks import watershed


def measure(mask, pixel_size=None, min_area=0):
    found = Annotation.of_mask(mask)
    return measurements.measure(found.keep(found.areas() >= min_area).instances, np.full(mask.shape, 0.75), pixel_size)


@given(st.floats(15, 70), st.floats(0.25, 1), st.floats(0, 180))
def test_ellipses_match_their_closed_forms(a, ratio, degrees):
    b = max(a * ratio, 8)
    (found,) = measure(ellipse((160, 170), (78.3, 85.6), a, b, degrees), pixel_size=0.5)
    area, perimeter = math.pi * a * b, 4 * a * special.ellipe(1 - (b / a) ** 2)
    assert found.area == pytest.approx(area / 4, rel=0.02)
    assert found.perimeter == pytest.approx(perimeter / 2, rel=0.035)
    assert (found.length, found.width) == pytest.approx((a, b), abs=0.75)
    assert found.circularity == pytest.approx(4 * math.pi * area / perimeter**2, abs=0.05)
    assert (found.centroid_y, found.centroid_x) == pytest.approx((78.3, 85.6), abs=0.3)
    assert (found.unit, found.confidence, found.touches_border) == ("um", 0.75, False)


@pytest.mark.parametrize("radius", [3, 7])
@pytest.mark.parametrize("shape", ["slight bend", "half circle", "nearly closed", "wave"])
def test_a_curled_body_is_measured_along_itself(shape, radius):
    t = np.linspace(0, 1, 2000)
    turn = {"slight bend": 1.5, "half circle": math.pi, "nearly closed": 5.5}.get(shape, 0) * t + 0.4
    line = (
        np.c_[70 + 25 * np.sin(9 * t), 15 + 115 * t] if shape == "wave" else 75 + 50 * np.c_[np.sin(turn), np.cos(turn)]
    )
    body = spatial.KDTree(line).query(np.indices((150, 150)).transpose(1, 2, 0))[0] <= radius
    (found,) = measure(body)
    assert found.length == pytest.approx(np.linalg.norm(np.diff(line, axis=0), axis=1).sum() + 2 * radius, rel=0.04)
    assert found.width == pytest.approx(2 * radius, abs=1.2)


@given(st.integers(0, 999), st.floats(0.4, 1), st.floats(0, 0.1), st.floats(0, 0.3))
def test_pores_and_a_vacuole_change_neither_length_nor_width(seed, ratio, pores, vacuole):
    random, shape = np.random.default_rng(seed), (110, 110)
    cell = ellipse(shape, (55, 55), 50, 50 * ratio, seed)
    radius = max(50 * ratio * vacuole, 1)
    gaps = ellipse(shape, random.uniform(50, 60, 2), radius, radius)
    gaps |= (random.random(shape) < pores) & ndimage.binary_erosion(cell & ~gaps, iterations=2)
    (whole,), (porous,) = (measurements.measure(np.int32(body), cell) for body in (cell, cell & ~gaps))
    assert (porous.length, porous.width) == (whole.length, whole.width)
    assert porous.area == np.count_nonzero(cell & ~gaps)


@pytest.mark.parametrize(("inside", "sizes"), [(0, (math.pi * 50, 10)), (2, (60, 60))])
def test_a_ring_is_a_curled_thread_unless_another_object_fills_it(inside, sizes):
    labels = np.int32(ellipse((70, 70), (35, 35), 30, 30))
    labels[ellipse((70, 70), (35, 35), 20, 20)] = inside
    ring = measurements.measure(labels, labels)[0]
    assert (ring.length, ring.width) == pytest.approx(sizes, rel=0.06)


def test_a_star_is_as_long_as_from_one_tip_to_another():
    mask = np.any([ellipse((120, 120), (60, 60), 50, 3, degrees) for degrees in (0, 45, 90, 135)], axis=0)
    (star,) = measure(mask)
    assert star.length == pytest.approx(100, rel=0.05)


@pytest.mark.parametrize("radius", [2.5, 10, 150])
def test_a_body_across_a_large_frame_keeps_its_width(radius):
    rows, columns = np.ogrid[:2500, :2500]
    along = ((rows + columns) / 2).clip(200, 2300)
    (found,) = measure(np.hypot(rows - along, columns - along) <= radius)
    assert found.length == pytest.approx(2100 * math.sqrt(2) + 2 * radius, rel=0.01)
    assert found.width == pytest.approx(2 * radius, abs=1, rel=0.03)


def test_a_pixel_a_line_and_a_rectangle():
    mask = np.zeros((30, 60), bool)
    mask[0, 0] = mask[3, 5:25] = mask[10:20, 10:50] = True
    found = measure(mask)
    assert [(row.area, row.length, row.touches_border) for row in found] == [
        (1, 1, True),
        (20, 20, False),
        (400, 40, False),
    ]
    assert [row.width for row in found] == pytest.approx([1, 1, 10], abs=0.5)
    assert [(row.object, row.area) for row in measure(mask, min_area=20)] == [(1, 20), (2, 400)]


def test_touching_objects_count_as_one_unless_split():
    shape = (120, 140)
    mask = ellipse(shape, (30, 40), 20, 20) | ellipse(shape, (30, 74), 18, 18) | ellipse(shape, (90, 70), 55, 9, 12)
    assert len(measure(mask)) == 2
    labels = watershed.split_touching(Annotation.of_mask(mask)).instances
    assert sorted(labels[[30, 30, 90], [40, 74, 70]]) == [1, 2, 3] == np.unique(labels)[1:].tolist()
    assert np.array_equal(labels > 0, mask)


def tangle(seed, shape=(50, 70)):
    """Objects that touch, have holes and lie in pieces."""
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(6, *shape)), (0, 3, 3))
    return Annotation.of_labels(noise.argmax(0)).instances


@given(st.integers(0, 999))
def test_any_objects_agree_with_scikit_image(seed):
    labels = tangle(seed, (30, 20 + seed % 150))
    probability = np.random.default_rng(seed).random(labels.shape, np.float32)
    for row, region in zip(
        measurements.measure(labels, probability), skimage.measure.regionprops(labels, probability), strict=True
    ):
        ours = row.area, row.perimeter, row.centroid_y, row.centroid_x, row.confidence
        assert ours == pytest.approx((region.area, region.perimeter_crofton, *region.centroid, region.intensity_mean))
        bodies = region.image, ndimage.binary_fill_holes(region.image)
        depths = [ndimage.distance_transform_edt(np.pad(body, 1)).max() for body in bodies]
        least, most = (min(2 * depth - 0.5 if depth > 1 else 1, row.length) for depth in depths)
        assert least - 1e-6 <= row.width <= most + 1e-6


@pytest.mark.parametrize("degrees", [0, 35, 70])
def test_a_worm_that_another_crosses_keeps_its_length(degrees):
    turn = np.linspace(0.4, 5, 2000)
    line = 75 + 50 * np.c_[np.sin(turn), np.cos(turn)]
    worm = spatial.KDTree(line).query(np.indices((150, 150)).transpose(1, 2, 0))[0] <= 5
    labels = np.where(ellipse(worm.shape, (75, 75), 74, 6, 60 + degrees), 2, worm)
    assert skimage.measure.label(labels == 1).max() > 1
    cut, _ = measurements.measure(labels, np.ones(worm.shape))
    assert cut.length == pytest.approx(50 * 4.6 + 10, rel=0.04)
    assert (cut.area, cut.width) == (np.count_nonzero(labels == 1), pytest.approx(10, abs=1.2))


@pytest.mark.parametrize("seed", range(5))
def test_a_roi_holds_every_piece_and_no_hole(seed):
    labels = tangle(seed)
    labels[20:40, 20:40], labels[25:30, 25:30] = 1, 0
    archive = zipfile.ZipFile(io.BytesIO(exports.rois(labels, list(range(1, labels.max() + 1)))))
    for number in range(1, labels.max() + 1):
        inside = np.zeros(labels.shape, bool)
        for outline in roifile.ImagejRoi.frombytes(archive.read(f"{number}.roi")).coordinates(multi=True):
            inside ^= skimage.draw.polygon2mask(labels.shape, outline[:, ::-1] - 0.5)
        assert np.array_equal(inside, labels == number)


def test_an_overlay_parts_touching_objects_and_numbers_each_on_itself():
    labels = np.zeros((100, 100), np.int32)
    labels[10:90, 10:90], labels[30:70, 30:70] = 1, 2
    picture = np.asarray(
        exports.overlay(np.zeros((100, 100, 3), np.uint8), Result(Annotation(labels), labels / 2), [1, 2])
    )
    assert (picture[65, 29:31] == (255, 214, 0)).all()
    assert set(labels[picture[..., 2] > 128]) == {1, 2}


def test_a_crowd_of_tiny_objects_is_drawn_large_enough_for_its_numbers():
    labels = np.arange(1, 31, dtype=np.int32).reshape(5, 6).repeat(8, 0).repeat(8, 1)
    drawn = exports.overlay(
        np.zeros((40, 48, 3), np.uint8), Result(Annotation(labels), labels / 30), list(range(1, 31))
    )
    assert drawn.size == (192, 160)
    assert (np.asarray(drawn).min(-1) > 100).mean() < 0.1
