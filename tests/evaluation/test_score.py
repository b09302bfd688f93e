"""The `score` command."""

import json

import numpy as np
import pytest
import tifffile
from helpers import cli, labelled_folder, photograph, read_csv, refusal, save, two_discs
from scipy import ndimage

from microseg_jax.evaluation.scoring import score
from microseg_jax.support.errors import UserError


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.fixture
def command(tmp_path):
    labelled_folder(tmp_path / "data", 2, mask="masks/{}_mask.png")
    return "score", f"--pred={tmp_path / 'pred'}", f"--truth={tmp_path / 'data'}", f"--out={tmp_path / 'out'}"


def scored(folder, predicted, true, **options):
    for name, values in (("pred", predicted), ("truth", true)):
        (folder / name).mkdir(exist_ok=True)
        tifffile.imwrite(folder / name / "a.tif", values)
    return score(folder / "pred", folder / "truth", folder / "out", **options)


FORMS = {
    "0 and 255": lambda m: (m > 0) * np.uint8(255),
    "0 and 1": lambda m: (m > 0).astype(np.uint8),
    "0 and 100": lambda m: (m > 0) * np.uint8(100),
    "0 and 1 in 16 bits": lambda m: (m > 0).astype(np.uint16),
    "0 and 255 in 16 bits": lambda m: (m > 0) * np.uint16(255),
    "0 and 65535": lambda m: (m > 0) * np.uint16(65535),
    "0 and 255 as floats": lambda m: (m > 0) * np.float32(255),
    "labels": lambda m: m.astype(np.uint16),
    "labels with gaps": lambda m: m * np.uint8(17),
    "labels with wide gaps": lambda m: m * np.int32(1000),
    "labels as floats": lambda m: m * np.float32(9),
    "1 is object and 2 background": lambda m: np.where(m, 1, 2).astype(np.uint8),
    "2 is object and 1 background": lambda m: np.where(m, 2, 1).astype(np.uint8),
    "a map just either side of half": lambda m: np.where(m, 128, 127).astype(np.uint8),
    "an 8-bit map": lambda m: np.where(m, 200, 1).astype(np.uint8),
    "a 16-bit map": lambda m: np.where(m, 60_000, 9_000).astype(np.uint16),
    "a float map": lambda m: np.where(m, 0.9, 0.2).astype(np.float32),
    "a float map that overshoots": lambda m: np.where(m, 1.03, -0.02).astype(np.float32),
    "logits": lambda m: np.where(m, 4.5, -6.5).astype(np.float32),
}


@pytest.mark.parametrize("form", FORMS)
def test_perfect_predictions_in_any_form(form, command, tmp_path):
    (tmp_path / "pred").mkdir()
    for index in range(2):
        tifffile.imwrite(tmp_path / f"pred/{index}.tif", FORMS[form](two_discs(index)))
    cli(*command)
    found = metrics(tmp_path / "out")
    assert (found["images"], found["dice"], found["object_f1"], found["mae"]) == (2, 1, 1, 0)
    assert read_csv(tmp_path / "out/per_attribute.csv")[0]["attribute"] == "multiple_objects"


def test_an_inverted_prediction_is_wrong_unless_the_truth_is_inverted_too(tmp_path):
    inverted = (two_discs() == 0) * np.uint8(255)
    assert scored(tmp_path, inverted, ~inverted)["dice"] == 0
    assert scored(tmp_path, inverted, ~inverted, pred_foreground="dark")["dice"] == 1
    assert scored(tmp_path, inverted, inverted, foreground="dark")["dice"] == 1
    assert scored(tmp_path, ~inverted, inverted, foreground="dark")["dice"] == 1


@pytest.mark.parametrize(("scale", "dtype"), [(255, np.uint8), (65535, np.uint16), (1, np.float32)])
@pytest.mark.parametrize(("peak", "sigma", "noise"), [(1, 2, 0), (0.7, 6, 0), (0.3, 3, 0), (0.2, 8, 0), (0.3, 1, 0.02)])
def test_probability_maps_are_cut_at_half(scale, dtype, peak, sigma, noise, tmp_path):
    true = two_discs() > 0
    smooth = peak * ndimage.gaussian_filter(true * 1.0, sigma) + np.random.default_rng(0).normal(0, noise, true.shape)
    stored = (smooth.clip(0, 1) * scale).astype(dtype)
    found = stored > scale / 2
    assert scored(tmp_path, stored, true)["dice"] == pytest.approx(
        2 * (found & true).sum() / (found.sum() + true.sum())
    )


def test_nearly_blank_maps_do_not_turn_the_others_into_labels(tmp_path):
    true = two_discs() > 0
    for index in range(3):
        save(tmp_path / f"pred/{index}.png", two_discs())
        save(tmp_path / f"truth/{index}.png", true & False)
    stored = (255 * ndimage.gaussian_filter(true * 1.0, 1)).astype(np.uint8)
    assert scored(tmp_path, stored, stored > 127)["dice"] == 1


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_map_with_a_noisy_floor_is_not_labels(dtype, tmp_path):
    true = two_discs() > 0
    floor = np.random.default_rng(0).normal(0, 0.003, true.shape)
    top = np.iinfo(dtype).max
    stored = (top * (0.047 + 0.9 * ndimage.gaussian_filter(true * 1.0, 1) + ndimage.gaussian_filter(floor, 2))).astype(
        dtype
    )
    assert scored(tmp_path, stored, stored > top / 2)["dice"] == 1


def test_touching_predictions_with_gaps_stay_apart(tmp_path):
    true = np.zeros((40, 60), np.uint8)
    true[10:30, 10:30], true[10:30, 30:50] = 1, 2
    assert scored(tmp_path, true * np.uint8(100), true)["object_f1"] == 1


def test_classes_from_1_with_no_clear_background_ask_for_the_flag(tmp_path):
    true = np.tile(np.arange(60) < 30, (40, 1))
    predicted = np.where(true, 1, 2).astype(np.uint8)
    with pytest.raises(UserError, match="--pred-foreground"):
        scored(tmp_path, predicted, true)
    assert scored(tmp_path, predicted, true, pred_foreground="1")["dice"] == 1


def test_predicted_classes_are_read_as_the_truths(tmp_path):
    true = np.vstack([two_discs(), two_discs()])
    assert scored(tmp_path, true, true, foreground="3")["dice"] == 1
    assert scored(tmp_path, true == 3, true, foreground="3")["dice"] == 1
    assert scored(tmp_path, true, true, foreground="classes")["dice"] == 1
    with pytest.raises(UserError, match=r"a\.tif holds the value 255"):
        scored(tmp_path, true > 0, true, foreground="classes")


def test_each_class_has_its_own_dice(tmp_path):
    true = np.vstack([two_discs(), two_discs()])
    scored(tmp_path, np.where(true == 1, 0, true), true, foreground="classes")
    rows = read_csv(tmp_path / "out/per_class.csv")
    assert {row["class"]: float(row["dice"]) for row in rows} == {"1": 0, "3": 1}


def test_unlabelled_pixels_are_not_scored(tmp_path):
    true, predicted = two_discs(), two_discs()
    true[-9:], predicted[-6:, 40:60] = 255, 9
    for values in (predicted, true):
        found = scored(tmp_path, values, true)
        assert (found["dice"], found["object_f1"]) == (1, 1)


def test_a_missing_or_misshapen_prediction_is_not_passed_over(command, tmp_path):
    save(tmp_path / "pred/0.png", two_discs() > 0)
    assert "1_mask.png" in refusal(*command)
    cli(*command, "--only-predicted")
    assert metrics(tmp_path / "out")["images"] == 1
    save(tmp_path / "pred/1.png", two_discs()[1:] > 0)
    assert "differ in size" in refusal(*command)


def test_masks_left_by_other_settings_are_not_scored(command, dark_finder, tmp_path):
    predict = "predict", "--trust-code", f"--model={dark_finder}", f"--out={tmp_path / 'pred'}"
    cli(*predict, save(tmp_path / "old/7.png", photograph(two_discs())), "--min-area=9999")
    cli(*predict, tmp_path / "data/images")
    for folder in ("pred", "pred/masks"):
        cli(*command, f"--pred={tmp_path / folder}")
        assert (metrics(tmp_path / "out")["images"], metrics(tmp_path / "out")["dice"]) == (2, 1)
