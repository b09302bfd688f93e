"""The `score` and `evaluate` commands."""

import json

import numpy as np
import pytest
import tifffile
from helpers import TINY_FLAGS, cli, darkness_model, labelled_folder, photograph, read_csv, refusal, save, two_discs

import microseg_jax as ms


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


@pytest.fixture
def command(tmp_path):
    labelled_folder(tmp_path / "data", 2, mask="masks/{}_mask.png")
    return "score", f"--pred={tmp_path / 'pred'}", f"--truth={tmp_path / 'data'}", f"--out={tmp_path / 'out'}"


@pytest.mark.parametrize(
    ("form", "dice", "error"),
    [
        (lambda m: (m > 0) * np.uint8(255), 1, 0),
        (lambda m: (m > 0).astype(np.uint8), 1, 0),
        (lambda m: m.astype(np.uint16), 1, 0),
        (lambda m: np.where(m, 128, 127).astype(np.uint8), 1, 0),
        (lambda m: (m > 0) * np.uint8(100), 0, 0),
        (lambda m: np.where(m, 0.9, 0.2).astype(np.float32), 1, 0),
        (lambda m: np.where(m, 60_000, 9_000).astype(np.uint16), 1, 0),
        (lambda m: np.where(m, 200, 1).astype(np.uint8), 1, 0),
        (lambda m: (m == 0) * np.uint8(255), 0, 1),
    ],
)
def test_masks_labels_and_probability_maps(form, dice, error, command, tmp_path):
    (tmp_path / "pred").mkdir()
    for index in range(2):
        tifffile.imwrite(tmp_path / f"pred/{index}.tif", form(two_discs(index)))
    cli(*command)
    found = metrics(tmp_path / "out")
    assert (found["images"], found["dice"], found["object_f1"], found["mae"]) == (2, dice, dice, error)
    assert read_csv(tmp_path / "out/per_attribute.csv")[0]["attribute"] == "multiple_objects"


def test_a_missing_or_misshapen_prediction_is_not_passed_over(command, tmp_path):
    save(tmp_path / "pred/0.png", two_discs() > 0)
    assert "1_mask.png" in refusal(*command)
    cli(*command, "--only-predicted")
    assert metrics(tmp_path / "out")["images"] == 1
    save(tmp_path / "pred/1.png", two_discs()[1:] > 0)
    assert "differ in size" in refusal(*command)


def test_evaluate_repeats_the_runs_own_scores(trained, tmp_path):
    cli("evaluate", f"--model={trained / 'model'}", f"--out={tmp_path}")
    assert metrics(tmp_path) == metrics(trained)
    assert "is a run's workdir" in refusal("evaluate", f"--model={trained}", f"--out={trained}", "--split=train")


def test_evaluate_takes_any_folder_and_its_instance_labels(tmp_path):
    darkness_model({"data.name": "emds5", "score": {"size": 256, "stacked": True}}).save(tmp_path / "model")
    touching = np.zeros((70, 110), np.uint8)
    touching[10:30, 10:50], touching[30:40, 10:50] = 1, 2
    save(tmp_path / "data/a.png", photograph(touching))
    save(tmp_path / "data/a_mask.png", touching)
    found = ms.evaluate(tmp_path / "model", tmp_path / "out", tmp_path / "data", split="all", trust_code=True)
    assert (found["dice"], found["object_recall"], found["count_error"]) == (1, 0.5, 1)
    assert "asd_stacked" not in found
    assert "--split=all" in refusal(
        "evaluate", "--trust-code", f"--model={tmp_path}", f"--data={tmp_path / 'data'}", f"--out={tmp_path / 'o'}"
    )


def test_images_that_a_model_trained_on_stay_out_of_its_test(tmp_path):
    labelled_folder(tmp_path / "data")
    untrained = [*TINY_FLAGS, "--config.model.pretrained=False", "--config.train.epochs=0"]
    cli("train", f"--data={tmp_path / 'data'}", f"--workdir={tmp_path / 'run'}", *untrained)
    labelled_folder(tmp_path / "again", 10, "test/images/{}.png", "test/masks/{}.png")
    assert ms.evaluate(tmp_path / "run", tmp_path / "out", tmp_path / "again")["images"] == 10 - 6
