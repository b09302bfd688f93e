"""Finding the scale, rating objects, and merging scans. The network is stood in for by a perfect one for dark discs."""

import dataclasses

import numpy as np
import pytest
from helpers import cli, darkness_model, ellipse, photograph, read_csv, refusal, save
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special

import microseg_jax as ms
from microseg_jax.analysis.result import Result
from microseg_jax.annotation import Annotation
from microseg_jax.formats.view import View
from microseg_jax.inference import confidence, glance, merging, scales, tiling
from microseg_jax.inference.decoding import Scan
from microseg_jax.inference.saved_model import SavedModel
from microseg_jax.tasks import registry
from microseg_jax.tasks.base import Labels

TASK = registry.build("objects", sized=True)


def perfect(tiles, exact=False):
    for tile in tiles:
        found = Annotation.of_mask(tile.mean(-1) < 125)
        instances, diameters = found.instances[None], np.append(0, found.diameters())[found.instances][None]
        targets = TASK.targets(Labels(instances, instances, instances >= 0, diameters))
        sureness = np.where(diameters < 6, 0.8, 1)[..., None]  # No network is sure of a few pixels.
        maps = {"logits": targets["mask"] * sureness, "affinities": targets["affinities"] != 0}
        maps["sizes"] = special.expit(np.nan_to_num(targets["sizes"]))
        yield {name: values[0].astype(np.float32) for name, values in maps.items()}


def discs(shape, *placed):
    """From (row, column, diameter)."""
    return sum(ellipse(shape, (y, x), d / 2, d / 2) * number for number, (y, x, d) in enumerate(placed, start=1))


@pytest.fixture
def zooming(monkeypatch, tmp_path):
    monkeypatch.setattr("microseg_jax.inference.backend.for_machine", lambda *_: perfect)
    saved = darkness_model({"task": "objects", "data": {"octaves": 3, "image_size": 128}})
    SavedModel(dataclasses.replace(saved.spec, min_confidence=0.2), saved.variables).save(tmp_path / "model")
    return tmp_path / "model"


@given(st.floats(8, 300), st.integers(400, 900), st.floats(0, 1))
def test_the_diameter_of_a_lone_object_is_found_anywhere(diameter, side, place):
    at = diameter / 2 + place * (side - diameter)
    found = scales.find(perfect, photograph(discs((side, side), (at, side / 2, diameter))), 128)
    assert min(abs(np.log2(size.diameter / diameter)) for size in found) < 1  # Tiles show a large one in parts.


def test_the_cells_of_a_large_frame_are_not_outvoted_by_the_pattern_that_they_form():
    well = discs((400, 400), *((y, x, 14) for y in range(100, 300, 16) for x in range(100, 300, 16)))
    found = scales.find(perfect, np.tile(photograph(well), (12, 12, 1)), 128)
    assert found[0].diameter == pytest.approx(14, rel=0.2)


def test_a_blank_image_has_no_size():
    assert scales.find(perfect, photograph(np.zeros((300, 50))), 128) == []


def test_one_large_organism_among_small_ones_is_counted_with_them(zooming):
    truth = discs((600, 800), (300, 550, 360), *((y, x, 14) for y in range(40, 200, 30) for x in range(40, 200, 30)))
    result = ms.Segmenter.load(zooming, trust_code=True)(photograph(truth))
    assert sorted(result.annotation.areas()) == pytest.approx(sorted(Annotation(truth).areas()), rel=0.1)
    assert len(result.confidence) == 37 and result.doubt < 0.3


def test_a_coarse_scan_leaves_small_objects_to_a_finer_one(zooming):
    segmenter, truth = ms.Segmenter.load(zooming, trust_code=True), discs((128, 128), (45, 45, 80), (110, 110, 20))
    coarse = Scan(list(perfect([photograph(truth)])), scales.Size(80))
    fine = Scan(list(perfect([photograph(0 * truth)])), scales.Size(10, prevails=False))
    assert segmenter.decode([coarse], truth.shape).annotation.count == 2
    assert np.array_equal(segmenter.decode([coarse, fine], truth.shape).mask, truth == 1)


def test_the_report_says_what_was_chosen_and_a_diameter_overrides_it(zooming, tmp_path):
    image = save(tmp_path / "a.png", photograph(discs((300, 300), (150, 150, 100))))
    command = "predict", image, f"--model={zooming}", "--trust-code", f"--out={tmp_path / 'out'}"
    cli(*command)
    assert float(read_csv(tmp_path / "out/images.csv")[0]["diameters_px"]) == pytest.approx(100, rel=0.1)
    assert "chose its own scale" in (tmp_path / "out/report.html").read_text()
    cli(*command, "--diameter=70")
    assert read_csv(tmp_path / "out/images.csv")[0]["diameters_px"] == "70"


@pytest.mark.parametrize(("diameter", "given", "count"), [(60, None, 3), (60, 0, 4), (14, None, 4), (14, 300, 0)])
def test_the_models_smallest_object_shrinks_with_the_magnification_and_the_users_does_not(
    zooming, diameter, given, count
):
    saved = SavedModel.load(zooming)
    saved = SavedModel(dataclasses.replace(saved.spec, min_area=300), saved.variables)
    truth = discs((200, 300), (50, 50, diameter), (50, 150, diameter), (50, 250, diameter), (150, 50, 14))
    assert ms.Segmenter(saved, min_area=given, diameter=diameter)(photograph(truth)).annotation.count == count


def test_a_diameter_rescales_a_model_of_one_scale():
    saved = darkness_model({"model.reach": 9})
    saved = SavedModel(dataclasses.replace(saved.spec, diameter=40, min_area=64), saved.variables)
    image = photograph(discs((64, 64), (30, 30, 6)))
    assert ms.Segmenter(saved)(image).annotation.count == 0
    assert ms.Segmenter(saved, diameter=6)(image).annotation.count == 1


@pytest.mark.parametrize("flag", ["--diameter=20", "--min-confidence=0.5"])
def test_a_model_that_cannot_use_a_flag_says_so(dark_finder, tmp_path, flag):
    message = refusal("predict", "--sample", f"--model={dark_finder}", "--trust-code", f"--out={tmp_path}", flag)
    assert flag.partition("=")[0] in message


def rated(labels, *confidences):
    return Result(Annotation(labels.astype(np.int32)), np.float32(labels > 0), confidence=np.array(confidences))


@pytest.mark.parametrize(("of_large", "count"), [(0.9, 2), (0.5, 3)])
@pytest.mark.parametrize("order", [1, -1])
def test_the_more_confident_of_rivals_stays(of_large, count, order):
    large = rated(discs((100, 160), (50, 50, 80)), of_large)
    small = rated(discs((100, 160), (50, 35, 20), (50, 65, 20), (50, 130, 20)), 0.6, 0.8, 0.7)
    result = merging.merged(*[large, small][::order])
    assert sorted(result.confidence) == ([0.7, 0.9] if count == 2 else [0.6, 0.7, 0.8])
    assert result.annotation.count == count and np.array_equal(result.probability > 0, result.mask)


@pytest.mark.parametrize("spoilt", ["logits", "affinities", "sizes"])
def test_each_kind_of_wavering_lowers_the_confidence(spoilt):
    truth = Annotation(discs((128, 128), (64, 64, 40)))
    (firm,) = perfect([photograph(truth.mask)])

    def rating(maps):
        evidence = confidence.Evidence()
        for rows in (slice(0, 55), slice(55, 128)):
            evidence.add({name: values[rows] for name, values in maps.items()})
        return confidence.of(evidence.signs(truth, scales.Size(40)))[0]

    assert rating(firm) > 0.85 and rating(firm | {spoilt: firm[spoilt] * 0.6}) < rating(firm) - 0.005


def test_doubtful_images_are_named_with_the_way_to_retrain(tmp_path, capsys, dark_finder):
    save(tmp_path / "in/murky.png", np.full((80, 80), 114, np.uint8))
    save(tmp_path / "in/clear.png", photograph(discs((80, 80), (40, 40, 30))))
    cli("predict", tmp_path / "in", f"--model={dark_finder}", "--trust-code", f"--out={tmp_path / 'out'}")
    report = (tmp_path / "out/report.html").read_text()
    assert "1 of 2 images (murky.png)" in capsys.readouterr().err and "microseg view" in report
    assert report.index("<strong>murky.png") < report.index("<strong>clear.png")


def counting(tiles_seen):
    def backend(tiles, exact=False):
        for maps in perfect(tiles):
            tiles_seen.append(maps)
            yield maps

    return backend


@settings(max_examples=8)
@given(st.lists(st.tuples(st.integers(0, 999), st.integers(0, 1099), st.integers(20, 60)), max_size=4))
def test_passing_over_empty_tiles_changes_no_map_and_saves_most_of_them(placed):
    rgb, looked_at = photograph(np.zeros((1000, 1100), int) + discs((1000, 1100), *placed)), []
    inhabited = glance.inhabited(perfect, rgb, View(128, tiles=True))
    quick, whole = tiling.bands(counting(looked_at), rgb, 128, inhabited), tiling.bands(perfect, rgb, 128)
    for ours, expected in zip(quick, whole, strict=True):
        inside = expected["logits"][..., 0] > 0
        np.testing.assert_array_equal(ours["logits"], expected["logits"])
        np.testing.assert_allclose(ours["sizes"][inside], expected["sizes"][inside])
        np.testing.assert_allclose(ours["affinities"][inside], expected["affinities"][inside])
    assert len(looked_at) <= max(9 * len(placed), 1)  # Of 132.


def test_the_glance_at_a_crowded_frame_ends_after_four_tiles():
    rgb, looked_at = photograph(np.tile(discs((50, 50), (25, 25, 30)), (24, 24))), []
    assert glance.inhabited(counting(looked_at), rgb, View(128, tiles=True)) is None
    assert len(looked_at) == 4
