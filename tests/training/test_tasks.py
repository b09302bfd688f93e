"""Objects, classes and partial labels, from a folder to the tables, with a tiny network."""

import json

import numpy as np
import pytest
import tifffile
from helpers import cli, read_csv, save, touching_pairs

import microseg_jax as ms

pytestmark = pytest.mark.slow

SLIM = {
    "model": {"name": "unet", "encoder": "", "width": 4, "levels": 2, "pretrained": False},
    "data": {"image_size": 32, "scale": 1.0, "tiles": True},
    "train": {"epochs": 2, "steps_per_epoch": 120, "learning_rate": 0.01},
}
FLAGS = [f"--config.{key}={value}" for key, value in SLIM.items()]


def test_one_partly_labelled_image_teaches_default_to_count_touching_cells(tmp_path):
    image, labels, _ = touching_pairs(0, (160, 320))
    labels = labels.astype(np.int16)
    labels[64:96] = -1  # A row of cells that nobody outlined.
    save(tmp_path / "data/a.png", image)
    tifffile.imwrite(tmp_path / "data/a_mask.tif", labels)
    cli("train", f"--data={tmp_path / 'data'}", f"--workdir={tmp_path / 'run'}", *FLAGS)
    assert json.loads((tmp_path / "run/metrics.json").read_text())["object_f1"] > 0.9
    assert "cannot tell much" in (tmp_path / "run/report.html").read_text()
    assert ms.evaluate(tmp_path / "run", tmp_path / "scores", split="all")["images"] == 1

    image, labels, _ = touching_pairs(1, (96, 128))
    cli("predict", save(tmp_path / "new.png", image), f"--model={tmp_path / 'run'}", f"--out={tmp_path / 'out'}")
    assert int(read_csv(tmp_path / "out/images.csv")[0]["count"]) == labels.max() == 24
    assert "count as one" not in (tmp_path / "out/report.html").read_text()
    assert len(ms.Segmenter.load(tmp_path / "run", flips=True)(image).objects) == 24


def test_each_object_gets_its_class(tmp_path):
    for index in range(8):
        image, _, classes = touching_pairs(index)
        save(tmp_path / f"data/images/{index}.png", image)
        save(tmp_path / f"data/masks/{index}.png", classes)
    cli("train", f"--data={tmp_path / 'data'}", "--foreground=classes", f"--workdir={tmp_path / 'run'}", *FLAGS)
    rows = read_csv(tmp_path / "run/per_class.csv")
    assert [(row["class"], float(row["dice"]) > 0.9) for row in rows] == [("1", True), ("2", True)]

    image, _, classes = touching_pairs(9)
    cli("predict", save(tmp_path / "new.png", image), f"--model={tmp_path / 'run'}", f"--out={tmp_path / 'out'}")
    rows = read_csv(tmp_path / "out/objects.csv")
    true = [classes[round(float(row["centroid_y"])), round(float(row["centroid_x"]))] for row in rows]
    assert [int(row["class"]) for row in rows] == true and len(rows) == 6
    assert min(float(row["class_confidence"]) for row in rows) > 0.6
