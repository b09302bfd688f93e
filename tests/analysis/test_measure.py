"""`measure`, from the command line."""

import json

import numpy as np
import pytest
import roifile
import skimage
import tifffile
from helpers import cli, film, labelled_folder, photograph, read_csv, refusal, save, snapshot, two_discs
from PIL import ExifTags, Image

LABELS = two_discs()
AREAS = [float((number == LABELS).sum()) for number in (1, 3)]


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def measure(*words):
    cli("measure", *(words or ["images"]), "--masks=masks", "--out=out")
    return read_csv("out/objects.csv")


def tiff(path, array, axes):
    path.parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, array, imagej=True, metadata={"axes": axes})


def test_the_masks_of_predict_give_its_tables(dark_finder, tmp_path):
    for index, name in enumerate(["control/a", "control/b", "treated/a"]):
        save(tmp_path / f"exp/{name}.png", photograph(two_discs(index), index))
    flags = "exp", "--pixel-size=0.5", "--geojson"
    cli("predict", *flags, "--trust-code", f"--model={dark_finder}", "--out=found", "--labels")
    for kind in ("masks", "labels", "geojson"):
        cli("measure", *flags, f"--masks=found/{kind}", f"--out={kind}")
        for table, unknown in (("objects", {"confidence": ""}), ("images", {"uncertainty": "", "doubt": ""})):
            assert read_csv(f"{kind}/{table}.csv") == [row | unknown for row in read_csv(f"found/{table}.csv")]
        assert read_csv(f"{kind}/folders.csv") == read_csv("found/folders.csv")
    outlines = json.loads((tmp_path / "labels/geojson/control/a.geojson").read_text())["features"]
    assert [feature["properties"]["name"] for feature in outlines] == ["1", "2"]
    page = (tmp_path / "masks/report.html").read_text()
    assert "taken from existing masks" in page and "certain" not in page and "--split-touching" not in page


def test_a_changed_mask_is_measured_again_and_a_missing_one_is_named(tmp_path, capsys):
    labelled_folder(tmp_path, 2)
    assert [len(measure()), len(measure())] == [4, 4] and "Measured 0 files" in capsys.readouterr().err
    save(tmp_path / "masks/0.png", LABELS == 1)
    assert len(measure()) == 3
    (tmp_path / "masks/0.png").unlink()
    assert "0.png has no mask" in refusal("measure", "images", "--masks=masks", "--out=out")
    assert [row["image"] for row in read_csv("out/images.csv")] == ["1.png"]


def test_masks_beside_their_images_and_masks_inside_the_results(tmp_path):
    labelled_folder(tmp_path / "data", 2, "{}.png", "{}_mask.png")
    cli("measure", "data", "--masks=data", "--out=out", "--labels")
    assert [row["count"] for row in read_csv("out/images.csv")] == ["2", "2"]
    before = snapshot(tmp_path)
    assert "Choose another --out" in refusal("measure", "data", "--masks=out/labels", "--out=out")
    assert snapshot(tmp_path) == before


def test_classes_many_channels_and_unlabelled_pixels(tmp_path):
    channels = np.stack([10 * number + LABELS for number in range(5)])
    channels[:, :, :11] = 200
    tiff(tmp_path / "images/a.tif", channels, "CYX")
    save(tmp_path / "masks/a.png", np.where(np.arange(110) < 11, np.uint8(255), LABELS))
    rows = measure("images", "--foreground=classes", "--unlabelled=255", "--pixel-size=10")
    found = [
        (row["class"], row["mean_intensity_4"], row["mean_intensity"], row["background_intensity"]) for row in rows
    ]
    assert found == [("1", "41.0", "21.0", "20.0"), ("3", "43.0", "23.0", "20.0")]
    (image,) = read_csv("out/images.csv")
    assert float(image["objects_per_mm2"]) == pytest.approx(2 / (0.7 * 0.99)) and image["count_3"] == "1"
    assert measure("images", "--foreground=3", "--unlabelled=255", "--channel=4")[0]["mean_intensity"] == "43.0"


@pytest.mark.parametrize("masks", [1, 5])
def test_a_z_stack_counts_once_with_one_mask_or_with_five(masks, tmp_path):
    slices = [skimage.filters.gaussian(100.0 * (LABELS > 0), abs(z - 3)) for z in range(5)]
    tiff(tmp_path / "images/a.tif", np.uint8(slices), "ZYX")
    outlines = [two_discs(abs(z - 3)) > 0 for z in range(5)] if masks == 5 else [LABELS > 0]
    tiff(tmp_path / "masks/a.tif", np.uint8(outlines), "ZYX")
    rows = [(row["plane"], float(row["area"]), row["mean_intensity"]) for row in measure()]
    assert rows == [("z003", area, "100.0") for area in AREAS]
    assert len(measure("images", "--z-stack=max" if masks == 1 else "--z-stack=each")) == 2 * masks


def test_a_video_with_a_stack_of_masks(tmp_path):
    labels = np.stack([two_discs(t) for t in range(3)])
    film(tmp_path / "images/a.mkv", labels * np.uint8(20))
    tiff(tmp_path / "masks/a.tif", np.uint8(labels > 0), "TYX")
    rows = [(float(row["time_s"]), float(row["mean_intensity"])) for row in measure() if row["object"] == "1"]
    assert rows == [(0, 20), (0.04, 40), (0.08, 60)]


@pytest.mark.parametrize("kind", ["masks", "labels"])
def test_the_masks_that_predict_writes_for_stacks_give_its_tables(dark_finder, tmp_path, kind):
    frames = np.stack([photograph(two_discs(index), index)[..., 0] for index in range(3)])
    tiff(tmp_path / "exp/film.tif", frames, "TYX")
    tiff(tmp_path / "exp/depths.tif", frames, "ZYX")
    for name in ("exported.png", "exported/t000.png", "exported/t001.png"):  # These are no stack.
        save(tmp_path / "exp" / name, frames[0])
    cli("predict", "exp", "--trust-code", f"--model={dark_finder}", "--out=found", "--labels")
    cli("measure", "exp", f"--masks=found/{kind}", "--out=out")
    assert len(read_csv("out/images.csv")) == 7
    assert read_csv("out/objects.csv") == [row | {"confidence": ""} for row in read_csv("found/objects.csv")]


@pytest.mark.parametrize("orientation", [3, 6])
def test_outlines_that_may_have_been_drawn_before_a_photograph_was_turned_are_refused(tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    for folder in ("images", "masks"):
        (tmp_path / folder).mkdir()
    Image.new("L", (40, 40)).save("images/a.jpg", exif=exif)
    corners = [[2, 2], [12, 2], [12, 12], [2, 12]]
    roifile.ImagejRoi.frompoints(corners).tofile("masks/a.roi")
    assert "stored turned" in refusal("measure", "images", "--masks=masks", "--out=out")
    assert "stored turned" in refusal("check", "--images=images", "--masks=masks")
    (tmp_path / "masks/a.roi").unlink()  # labelme always turns it.
    drawn = {"shapes": [{"points": corners}], "imageHeight": 40, "imageWidth": 40}
    (tmp_path / "masks/a.json").write_text(json.dumps(drawn))
    assert [float(row["area"]) for row in measure()] == [121]
