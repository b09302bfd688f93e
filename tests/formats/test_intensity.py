import json

import numpy as np
import pytest
from helpers import photograph, two_discs
from hypothesis import given, settings
from hypothesis import strategies as st

import microseg_jax as ms
from microseg_jax.formats import intensity

SHAPE = (200, 240)
Y, X = np.mgrid[-1 : 1 : SHAPE[0] * 1j, -1 : 1 : SHAPE[1] * 1j]
TWELVE_BITS = {"integer": [0, 4095]}
quick = settings(max_examples=15, deadline=None, derandomize=True)


def noise(deviation, seed=0):
    return np.random.default_rng(seed).normal(0, deviation, SHAPE)


def cells(count):
    """Squares of 16 pixels. The first is the same for any count."""
    mask = np.zeros(SHAPE, bool)
    for index in range(count):
        row, column = divmod(index, 20)
        mask[10 + 12 * row :, 4 + 11 * column :][:4, :4] = True
    return mask


def fluorescence(count, seed=0):
    return (300 + 800 * cells(count) + noise(8, seed)).round().astype(np.uint16)


def bright_field(seed=0):
    return (2800 - 1500 * (two_discs(shape=SHAPE) > 0) + noise(25, seed)).round().astype(np.uint16)


def rule_of(*pictures):
    return json.loads(json.dumps(intensity.settle([intensity.describe(picture) for picture in pictures])))


def greys(pixels, rule):
    return intensity.to_rgb(pixels, rule)[..., 0].astype(int)


RULES = [{}, rule_of(fluorescence(200)), rule_of(bright_field()), rule_of(photograph(two_discs()))]
SPARSE_RULES = [intensity.for_sparse_frames(intensity.stretching(rule)) for rule in RULES]
PICTURES = [fluorescence(200), fluorescence(2), fluorescence(0), bright_field()]
BLANKS = {
    "plain": 500 + noise(8),
    "sloped": 500 + 100 * X + noise(8),
    "vignetted": 3000 * np.exp(-(X**2 + Y**2) / 1.5) + noise(20),
    "a few counts": 100 + noise(0.6),
    "a rare count": 100 + noise(0.2),
    "photons": np.random.default_rng(0).poisson(0.3, SHAPE),
    "hot pixels": np.where(noise(1, seed=1) > 3.3, 65535, 500 + noise(8)),
    "flat": 7 + 0 * X,
}
BLANKS = {name: picture.round().astype(np.uint16) for name, picture in BLANKS.items()}


@quick
@given(st.sampled_from(PICTURES), st.sampled_from(RULES + SPARSE_RULES), st.floats(-8, 8), st.floats(-1e4, 1e4))
def test_gain_and_offset_change_nothing(picture, rule, exponent, offset):
    assert np.abs(greys((picture + offset) * 10**exponent, rule) - greys(picture, rule)).max() <= 1


@pytest.mark.parametrize("dtype", [">u2", "i2", "u4", "i8", "f4"])
def test_the_number_type_changes_nothing(dtype):
    for rule in [*RULES, *SPARSE_RULES, TWELVE_BITS]:
        assert np.array_equal(greys(bright_field().astype(dtype), rule), greys(bright_field(), rule))


@quick
@given(st.sampled_from(PICTURES), st.sampled_from(RULES), st.sampled_from([-1e9, 0, 65535, 1e38, np.nan, np.inf]))
def test_a_speck_leaves_the_rest_alone(picture, rule, value):
    specked = picture.astype(np.float32)
    specked[-6:, -8:] = value
    assert np.abs(greys(specked, rule) - greys(picture, rule))[:-6].max() <= 4


def test_hot_pixels_are_mended_and_bright_cells_are_not():
    picture = fluorescence(1)
    picture[cells(1)] = 60_000
    hot = picture.copy()
    hot[20::30, 20::30] = 65535
    assert np.abs(greys(hot, RULES[1]) - greys(picture, RULES[1])).max() < 10
    assert np.array_equal(greys(hot, RULES[1]) == 255, cells(1))


def test_missing_values_look_like_background():
    picture = bright_field().astype(np.float32)
    picture[100:], picture[0, 0] = np.nan, -np.inf
    seen = greys(picture, {})
    assert seen[150, 5] == seen[0, 0] == pytest.approx(seen[80:100].mean(), abs=2)
    assert np.ptp(greys(picture * np.nan, {})) == 0


def test_frames_on_both_sides_of_a_full_scale_look_alike():
    frames = [(bright_field(seed) * (top / 2900)).astype(np.uint16) for seed, top in enumerate((250, 4000, 4200))]
    assert np.ptp([greys(frame, {}).mean() for frame in frames]) < 2


@pytest.mark.parametrize("name", BLANKS)
def test_a_blank_frame_is_not_stretched(name):
    shown = intensity.for_display(BLANKS[name])[..., 0]
    for seen in [greys(BLANKS[name], rule) for rule in RULES + SPARSE_RULES] + [shown]:
        assert np.ptp(np.percentile(seen, [1, 99])) < 75
        assert np.median(np.abs(np.diff(seen.astype(int)))) <= 12


def test_a_blank_frame_keeps_its_datasets_background():
    for picture in (fluorescence(200), fluorescence(2), bright_field()):
        rule = rule_of(picture, BLANKS["plain"])
        assert np.median(greys(BLANKS["plain"], rule)) == pytest.approx(np.median(greys(picture, rule)), abs=12)


def test_a_lone_cell_looks_as_it_does_in_a_crowd():
    rule = rule_of(fluorescence(200))
    alone, crowded = greys(fluorescence(1), rule), greys(fluorescence(200), rule)
    for part in (cells(1), ~cells(200)):
        assert alone[part].mean() == pytest.approx(crowded[part].mean(), rel=0.2, abs=12)


@quick
@given(st.sampled_from(SPARSE_RULES), st.sampled_from([-900, 700, 20_000]), st.integers(1, 12), st.booleans())
def test_a_few_cells_of_any_contrast_get_the_greys_of_a_crowd(rule, contrast, count, is_shaded):
    def seen(count):
        return greys((2000 + is_shaded * 20 * X + contrast * cells(count) + noise(8)).astype(np.uint16), rule)

    few, crowd = seen(count), seen(200)
    for part in (cells(1), ~cells(200)):
        assert few[part].mean() == pytest.approx(crowd[part].mean(), abs=12)


def test_a_lone_organism_in_a_wide_8_bit_frame_is_not_clipped():
    frame = np.full((1200, 1200, 3), 150, np.uint8)
    frame[:40, :40] = np.linspace(40, 230, 40, dtype=np.uint8)[:, None]
    assert np.array_equal(intensity.to_rgb(frame, SPARSE_RULES[0]), frame)


@pytest.mark.parametrize("value", [-1e9, 0, 65535, 1e38, np.nan, np.inf])
def test_a_few_cells_outvote_a_speck_and_hot_pixels(value):
    picture = fluorescence(3)
    specked = picture.astype(np.float32)
    specked[-6:, -8:] = specked[110::30, 5::60] = value
    assert np.abs(greys(specked, SPARSE_RULES[1]) - greys(picture, SPARSE_RULES[1]))[:100].max() <= 4


@pytest.mark.parametrize("count", [1, 200])
def test_a_drawing_with_no_noise_is_no_blank(count):
    assert np.array_equal(greys(cells(count) * np.uint16(5), rule_of(fluorescence(200))) > 128, cells(count))


@quick
@given(st.integers(1, 14), st.integers(1, 14), st.integers(1, 4), st.sampled_from(["u1", "?", "i1", "u2", "f2", "f8"]))
def test_any_small_picture_gives_rgb(height, width, channels, dtype):
    picture = np.random.default_rng(0).integers(0, 100, (height, width, channels)).astype(dtype)
    for seen in (intensity.to_rgb(picture, rule_of(picture)), intensity.for_display(picture)):
        assert (seen.shape, seen.dtype) == ((height, width, 3), np.uint8)


def test_8_bit_pixels_are_used_as_they_are():
    picture = photograph(two_discs()) // 4
    assert all(np.array_equal(intensity.to_rgb(picture, rule), picture) for rule in [*RULES, TWELVE_BITS])


def test_a_model_of_8_bit_pictures_sees_deep_ones_as_those():
    picture = photograph(two_discs())
    assert np.abs(intensity.to_rgb(picture * 0.001, rule_of(picture)).astype(int) - picture).max() <= 1


@pytest.mark.parametrize("picture", [*PICTURES, *BLANKS.values(), fluorescence(2) - 250])
def test_a_fixed_window_holds_to_the_bit_for_pictures_like_its_data(picture):
    expected = (picture.astype(np.float32) * (255 / 4095)).clip(0, 255).round()
    assert np.array_equal(greys(picture, TWELVE_BITS), expected)
    specked = picture.copy()
    specked[-6:, -8:] = 65535
    assert np.array_equal(greys(specked, TWELVE_BITS)[:-6], expected[:-6])


def test_a_fixed_window_gives_way_to_another_scale_with_no_jump():
    inside = two_discs(shape=SHAPE) > 0
    seen = [greys(bright_field() * gain, TWELVE_BITS) for gain in np.geomspace(0.03, 3, 230)]
    assert np.abs(np.diff([picture.mean() for picture in seen])).max() < 12
    for picture in (seen[0], seen[-1], greys(bright_field() - 9000.0, TWELVE_BITS)):
        assert np.array_equal(picture < 120, inside)


def test_dim_pictures_are_stretched_for_the_eye_and_good_ones_are_not():
    for dim in (fluorescence(200), fluorescence(2), (fluorescence(200) // 30).astype(np.uint8)):
        shown = intensity.for_display(dim)
        assert shown[cells(1)].mean() > 150
        assert np.median(shown) < 50
    good = photograph(two_discs()) + np.uint8(30) * (two_discs() == 0)[..., None]
    assert np.array_equal(intensity.for_display(good), good)
    assert intensity.for_display((20 + noise(3)).astype(np.uint8)).std() < 9


def test_the_bundled_model_finds_nothing_in_blank_frames():
    segmenter = ms.Segmenter.load()
    assert [name for name, blank in BLANKS.items() if segmenter(blank).mask.any()] == []


def test_real_worms_keep_the_window_of_their_0_2_0_model(real_data):
    for path in sorted(real_data("BBBC010/images").iterdir())[::20]:
        picture = ms.read_image(path)[..., 0]
        assert np.array_equal(greys(picture, TWELVE_BITS), (picture.astype(np.float32) * (255 / 4095)).round())
        assert np.array_equal(greys(picture * np.uint16(16), rule_of(picture)), greys(picture, rule_of(picture)))
