"""Masks and label images that the user has edited."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import roifile
import skimage
import tifffile
from helpers import read_csv, save, snapshot, two_discs
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image
from scipy import ndimage

from microseg_jax.analysis import corrections
from microseg_jax.analysis.output_folder import current_predictions
from microseg_jax.analysis.result import Result
from microseg_jax.annotation import Annotation
from microseg_jax.support.errors import UserError

STORED = Path(__file__).parent / "stored/0.2.0"  # With --labels --rois --probability; the report's pictures cut.


def crossing():
    """1 lies across 2, and 3 touches 4."""
    labels = np.zeros((70, 110), np.int32)
    labels[20:26, 5:65] = 2
    labels[5:45, 30:36] = 1
    labels[50:60, 60:70], labels[50:60, 70:85] = 3, 4
    return labels


def same_objects(a, b):
    pairs = np.unique(np.c_[a.ravel(), b.ravel()], axis=0)
    return np.array_equal(a > 0, b > 0) and len(pairs) == len(np.unique(a)) == len(np.unique(b))


def test_a_corrected_mask_is_measured_and_survives_everything(lab):
    image = lab.add("in/a.png")
    lab.add("in/b.png", 1)
    lab.run()
    overlay = (lab.out / "overlays/a.jpg").read_bytes()
    mine = lab.erase_first_disc("masks/a.png")
    assert current_predictions(lab.out)[lab.out / "masks/a.png"] == lab.out / "masks/a.png"
    for changes in ({}, {"min_area": 9999}, {"digest": "another model"}, {"save": ["rois", "labels"]}):
        lab.run(**changes)
        assert (lab.counts()["a.png"], (lab.out / "masks/a.png").read_bytes()) == ("1*", mine)
    assert lab.run() == 0 and "corrected</span>" in lab.report()
    assert np.array_equal(tifffile.imread(lab.out / "labels/a.tif"), two_discs() == 3)
    assert len(roifile.roiread(lab.out / "rois/a.zip")) == 1 and (lab.out / "overlays/a.jpg").read_bytes() != overlay

    away = image.rename(lab.root / "away.png")
    assert (lab.run(), lab.counts(), (lab.out / "masks/a.png").read_bytes()) == (0, {"b.png": "2"}, mine)
    away.rename(lab.root / "in/c.png")
    assert (lab.run(), lab.counts()["c.png"], (lab.out / "masks/c.png").read_bytes()) == (0, "1*", mine)
    (lab.out / "masks/c.png").unlink()
    assert (lab.run(), lab.counts()["c.png"]) == (1, "2")


def test_a_corrected_label_image_keeps_its_numbers(lab):
    lab.add("in/a.png")
    lab.run(save=["labels"])
    labels = np.where(two_discs() == 3, 7, 0).astype(np.int32)
    labels[:, 80:] *= 10
    tifffile.imwrite(lab.out / "labels/a.tif", labels)
    lab.run(save=["rois"], min_area=9999)
    assert [(row["object"], row["corrected"]) for row in read_csv(lab.out / "objects.csv")] == [
        ("7", "True"),
        ("70", "True"),
    ]
    assert [roi.name for roi in roifile.roiread(lab.out / "rois/a.zip")] == ["7", "70"]
    assert np.array_equal(Image.open(lab.out / "masks/a.png"), (labels > 0) * 255)
    assert same_objects(tifffile.imread(*current_predictions(lab.out).values()), labels)


@pytest.mark.parametrize("mode", ["L", "1", "P", "RGB", "RGBA"])
def test_saving_again_is_no_correction(lab, mode):
    lab.add("in/a.png")
    lab.run(save=["labels"])
    Image.open(lab.out / "masks/a.png").convert(mode).save(lab.out / "masks/a.png", optimize=True)
    tifffile.imwrite(lab.out / "labels/a.tif", tifffile.imread(lab.out / "labels/a.tif").astype(np.float32))
    assert (lab.run(), lab.counts()) == (0, {"a.png": "2"})
    assert (lab.run(min_area=450), lab.counts()) == (1, {"a.png": "1"})


@pytest.mark.parametrize("fault", ["cannot be read", "has 9x9 pixels", "has changed since", "disagree"])
def test_a_correction_that_does_not_fit_is_named_and_kept(lab, fault):
    lab.add("in/a.png")
    lab.add("in/b.png", 1)
    lab.run(save=["labels"])
    mask = lab.out / "masks/a.png"
    lab.erase_first_disc("masks/a.png")
    if fault == "cannot be read":
        mask.write_bytes(b"")
    elif fault == "has 9x9 pixels":
        save(mask, np.zeros((9, 9), np.uint8))
    elif fault == "has changed since":
        lab.add("in/a.png", 5)
    else:
        tifffile.imwrite(lab.out / "labels/a.tif", (two_discs() == 1).astype(np.uint8))
    before = mask.read_bytes(), (lab.out / "labels/a.tif").read_bytes()
    for min_area in (0, 1):
        with pytest.raises(UserError, match=fault) as error:
            lab.run(min_area=min_area)
        assert str(mask) in str(error.value) and lab.counts() == {"b.png": "2"}
        assert before == (mask.read_bytes(), (lab.out / "labels/a.tif").read_bytes())
    mask.unlink()
    lab.run()
    assert "a.png" in lab.counts()


def test_shades_painted_on_a_mask_are_kept(lab):
    lab.add("in/a.png")
    lab.run()
    mine = save(lab.out / "masks/a.png", two_discs()).read_bytes()
    lab.run(min_area=450)
    assert (lab.counts(), (lab.out / "masks/a.png").read_bytes()) == ({"a.png": "2*"}, mine)


def test_an_image_saved_again_keeps_its_correction(lab):
    image = lab.add("in/a.png")
    lab.run()
    lab.erase_first_disc("masks/a.png")
    Image.open(image).copy().save(image, compress_level=0)
    lab.run()
    assert lab.counts() == {"a.png": "1*"}


def test_separation_and_classes_stay_where_the_user_changed_nothing(lab):
    names = ["worm", "<egg>", "rod"]
    found = Annotation(crossing(), np.array([0, 0, 1, 0]))
    result = Result(found, found.mask * np.float32(0.9), None, names, np.array([0.5, 0.6, 0.7, 0.8]))
    model = {"find": lambda *_: result, "class_names": names, "separates_objects": True}
    lab.add("in/a.png")
    lab.run(**model)
    assert result.objects[2].class_name == "<egg>" and "touch count as one" not in lab.report()
    mask = found.mask & (crossing() != 1)
    mask[2:6, 100:105] = True
    save(lab.out / "masks/a.png", mask)
    for changes in (
        {},
        {"digest": "another", "find": lambda *_: Result(Annotation(0 * crossing()), result.probability, None, names)},
    ):
        lab.run(**model | changes)
        rows = [(row["area"], row["class"], row["class_confidence"]) for row in read_csv(lab.out / "objects.csv")]
        assert rows == [("324.0", "worm", "0.6"), ("100.0", "<egg>", "0.7"), ("150.0", "worm", "0.8"), ("20.0", "", "")]
    (row,) = read_csv(lab.out / "images.csv")
    assert [row[f"count_{name}"] for name in names] == ["2", "1", "0"]
    assert "&lt;egg&gt;: 1" in lab.report() and "<egg>" not in lab.report()


@pytest.mark.parametrize(
    ("box", "paint", "objects"),
    [
        (np.s_[20:26, 15:17], False, {(22, 6): "a", (22, 20): "b", (22, 60): "b", (6, 32): "c"}),
        (np.s_[20:26, 26:30], False, {(22, 6): "a", (22, 60): "a", (6, 32): "b"}),
        (np.s_[48:50, 60:85], True, {(48, 61): "a", (55, 61): "a", (48, 84): "b", (55, 84): "b"}),
        (np.s_[26:50, 61:63], True, {(22, 6): "a", (55, 61): "a", (55, 84): "b", (6, 32): "c"}),
    ],
    ids=["cut", "trimmed at a crossing", "widened along two", "joined"],
)
def test_strokes_change_only_the_objects_that_they_touch(box, paint, objects):
    mask = crossing() > 0
    mask[box] = paint
    labels = corrections.from_mask(mask, crossing())
    pairs = {(labels[point], name) for point, name in objects.items()}
    assert len(pairs) == len(set(objects.values())) == len({number for number, _ in pairs})


@given(arrays.arrays(np.int32, (9, 9), elements=st.integers(0, 3), fill=st.nothing()), st.integers(0, 999))
def test_any_edit_of_any_labels(values, seed):
    found = Annotation.of_labels(values).instances
    assert np.array_equal(corrections.from_mask(found > 0, found), found)
    before, after = np.random.default_rng(seed).random((2, 9, 9)) < 0.4
    labels = corrections.from_mask(after, found)
    assert np.array_equal(labels > 0, after) and labels.max() == len(np.unique(labels[after]))
    # With a model that separates nothing, the objects are the mask's connected parts.
    assert same_objects(
        corrections.from_mask(after, skimage.measure.label(before)), ndimage.label(after, np.ones((3, 3)))[0]
    )


@pytest.fixture
def old(lab):
    shutil.copytree(STORED, lab.root, dirs_exist_ok=True, copy_function=shutil.copyfile)
    for path in (lab.out / ".microseg/done").iterdir():
        path.write_text(path.read_text().replace("/tmp/lab", lab.root.as_posix()))
    return lab


def test_a_folder_of_the_last_release_opens_with_its_corrections(old):
    mine = {"masks/corrected.png": old.erase_first_disc("masks/corrected.png")}
    mine["labels/relabelled.tif"] = old.erase_first_disc("labels/relabelled.tif")
    mine["overlays/plain.jpg"] = old.erase_first_disc("overlays/plain.jpg")
    Image.open(old.out / "masks/resaved.png").convert("RGB").save(old.out / "masks/resaved.png")
    before = snapshot(old.root)
    best = [path.relative_to(old.out).as_posix() for path in current_predictions(old.out).values()]
    assert best == ["masks/corrected.png", "labels/plain.tif", "labels/relabelled.tif", "labels/resaved.tif"]
    assert snapshot(old.root) == before

    old.add("more/new.png", 5)
    assert old.run("more", min_area=520) == 5
    expected = {"corrected.png": "1*", "new.png": "2", "plain.png": "1", "relabelled.png": "1*", "resaved.png": "2"}
    assert old.counts() == expected and old.run(min_area=520) == 0
    assert all((old.out / name).read_bytes() == content for name, content in mine.items())
    assert "changed by you: overlays/plain.jpg.<" in old.report() and not list(old.out.glob("*-2.*"))
    assert len(roifile.roiread(old.out / "rois/corrected.zip")) == 1


def test_its_edited_tables_are_kept(old):
    table, page = old.out / "objects.csv", old.out / "report.html"
    table.write_bytes(table.read_bytes().replace(b"\r\n", b",mine\r\n"))
    page.write_text(page.read_text().replace("</h1>", "</h1><p>Mine</p>"))
    before = table.read_bytes(), page.read_bytes()
    old.run()
    assert (table.read_bytes(), page.read_bytes()) == before
    assert sorted(path.name for path in old.out.glob("*-2.*")) == ["objects-2.csv", "report-2.html"]
