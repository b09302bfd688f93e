"""The model inside the package."""

import numpy as np
import pytest
import score_bundled
from helpers import cli, labelled_folder, read_csv
from microseg_jax.tfds_builders import micrographs
from PIL import Image
from scipy import ndimage

import microseg_jax as ms
from microseg_jax import config
from microseg_jax.inference import prediction
from microseg_jax.inference.saved_model import BUNDLED_ENCODER, BUNDLED_FOLDER, SavedModel


def test_it_is_small_and_comes_from_the_shipped_config():
    assert sum(path.stat().st_size for path in BUNDLED_FOLDER.iterdir()) <= 35e6
    saved = SavedModel.load(BUNDLED_FOLDER)
    assert config.load(saved.spec.settings) == config.load("microbes_marked")
    assert (saved.spec.settings.model.encoder, len(saved.spec.trained_on)) == (BUNDLED_ENCODER, 846)


def test_it_finds_the_samples_cell_with_no_flags(tmp_path):
    cli("predict", "--sample", f"--out={tmp_path}")
    labels, _ = ndimage.label(ms.read_image(prediction.SAMPLE).squeeze() > 110)  # The cell is the one bright disc.
    cell, found = (
        labels == np.bincount(labels[labels > 0]).argmax(),
        np.array(Image.open(tmp_path / "masks/cell.png")) > 0,
    )
    assert (cell & found).sum() / (cell | found).sum() > 0.8
    assert len(read_csv(tmp_path / "objects.csv")) == 1


def test_it_does_not_count_the_letters_of_a_caption():
    cells, _ = micrographs.microbes(np.random.default_rng([1, 31]), 200, 200)
    plain = np.pad(cells, ((40, 40), (0, 0), (0, 0)), mode="median")
    segmenter = ms.Segmenter.load()
    counts = [segmenter(image).annotation.count for image in (plain, score_bundled.captioned(plain, 1))]
    assert counts[0] > 60 and counts[1] == pytest.approx(counts[0], abs=2)


def test_it_keeps_its_score_on_a_real_image(real_data):
    emds = real_data("EMDS-5")
    truth = np.array(Image.open(emds / "EMDS5-GTM/EMDS5-g02-01-GTM.png").convert("L")) > 127
    found = ms.Segmenter.load()(ms.read_image(emds / "EMDS5-Original/EMDS5-g02-01.png")).mask
    assert 2 * (truth & found).sum() / (truth.sum() + found.sum()) > 0.9


@pytest.mark.slow
def test_a_glance_at_a_sparse_frame_loses_none_of_its_worms(real_data, monkeypatch):
    well = ms.read_image(real_data("BBBC010") / "images" / "A02.tif").squeeze()
    frame = np.pad(well, ((0, 700), (0, 500)), mode="edge")
    segmenter = ms.Segmenter.load(diameter=30)
    glanced = segmenter(frame)
    monkeypatch.setattr("microseg_jax.inference.glance.inhabited", lambda *_: None)
    whole = segmenter(frame)
    assert glanced.annotation.count > 10 and np.mean(glanced.probability == 0) > 0.3
    np.testing.assert_array_equal(glanced.labels, whole.labels)


def test_default_starts_from_it_offline(tmp_path, monkeypatch):
    monkeypatch.setattr("microseg_jax.models.encoders.pretrained.locate", pytest.fail)
    cli(
        "train",
        f"--data={labelled_folder(tmp_path / 'data')}",
        f"--workdir={tmp_path / 'run'}",
        "--config.train.epochs=0",
    )
    start, bundled = (SavedModel.load(path).variables["params"]["out"] for path in (tmp_path / "run", BUNDLED_FOLDER))
    np.testing.assert_array_equal(start["kernel"], bundled["kernel"])
