"""One small dataset in each form that people save. Each must read as the clean one, or be refused by name."""

import io
import json
import unicodedata

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import cli, data_settings, labelled_folder, photograph, refusal, save, two_discs
from PIL import Image, ImageFilter

from microseg_jax.datasets.check import check_folder
from microseg_jax.formats import intensity
from microseg_jax.formats.images import read_image

STEMS = ("cell1", "cell10", "cell2", "empty")
LABELS = [two_discs(0), two_discs(1), two_discs(2), two_discs() * 0]
AREAS = [np.count_nonzero(labels) for labels in LABELS]
COLOURS = np.array([[0, 0, 0], *np.random.default_rng(0).integers(30, 255, (9, 3))], np.uint8)


def white(labels):
    return (labels > 0) * np.uint8(255)


def pillow(change=lambda array: array, mode=None, **options):
    def write(path, array):
        changed = change(array)
        image = changed if isinstance(changed, Image.Image) else Image.fromarray(changed)
        save(path, image.convert(mode) if mode else image, **options)

    return write


def tiff(change, **options):
    return lambda path, array: tifffile.imwrite(path, change(array), **options)


def paletted(indices, colours):
    image = Image.fromarray(indices.astype(np.uint8))
    image.putpalette(colours)
    return image


def rotated(path, array):
    exif = Image.Exif()
    exif[0x0112] = 6
    save(path, np.rot90(array), exif=exif, quality=97)


def soft(labels):
    blurred = np.asarray(Image.fromarray(white(labels)).filter(ImageFilter.BoxBlur(1)))
    return np.where(labels > 0, np.maximum(blurred, 140), np.minimum(blurred, 110))


def speckled_classes(labels):
    classes = (labels > 0).astype(np.uint8)
    classes[1:4, 3::9], classes[-4:-1, 3::9] = 1, 2
    return classes


def red(levels):
    return np.dstack([levels, 0 * levels, 0 * levels])


MASKS = {
    "0 and 255": ("png", pillow(white)),
    "0 and 1": ("png", pillow(lambda m: (m > 0).astype(np.uint8))),
    "1 or 255, by file": ("png", pillow(lambda m: (m > 0) * np.uint8(1 if m.max() == 3 else 255))),
    "1 bit": ("png", pillow(lambda m: m > 0)),
    "1-bit TIFF": ("tif", tiff(lambda m: m > 0)),
    "BMP": ("bmp", pillow(white)),
    "GIF": ("gif", pillow(white)),
    "palette": ("png", pillow(lambda m: paletted(m > 0, [0, 0, 0, 0, 0, 128]))),
    "palette with black last": ("png", pillow(lambda m: paletted(m == 0, [255, 255, 255, 0, 0, 0]))),
    "colour": ("png", pillow(lambda m: red(white(m)))),
    "colour instances": ("png", pillow(lambda m: COLOURS[m])),
    "soft colour": ("png", pillow(lambda m: red(soft(m)))),
    "opaque RGBA": ("png", pillow(white, "RGBA")),
    "black paint on a clear layer": ("png", pillow(lambda m: np.dstack([0 * m] * 3 + [white(m)]))),
    "white under a clear layer": ("png", pillow(lambda m: np.dstack([0 * m + 255, white(m)]))),
    "soft edges": ("png", pillow(soft)),
    "JPEG": ("jpg", pillow(white, quality=90)),
    "JPEG saved again as PNG": (
        "png",
        pillow(lambda m: imagecodecs.jpeg8_decode(imagecodecs.jpeg8_encode(white(m), 90))),
    ),
    "instance labels": ("png", pillow()),
    "16-bit labels": ("tif", tiff(lambda m: m.astype(np.uint16) * 256)),
    "32-bit labels": ("tif", tiff(lambda m: m.astype(np.int32) * 70_000)),
    "float": ("tif", tiff(lambda m: (m > 0).astype(np.float32))),
    "ImageJ's inverting table": ("tif", tiff(white, photometric="miniswhite")),
    "EXIF rotation": ("jpg", lambda path, m: rotated(path, white(m))),
}
IMAGES = {
    "grey": ("png", pillow(mode="L")),
    "RGBA": ("png", pillow(mode="RGBA")),
    "palette": ("gif", pillow()),
    "BMP": ("bmp", pillow()),
    "CMYK JPEG": ("jpeg", pillow(mode="CMYK", quality=97)),
    "CMYK TIFF": ("tif", pillow(mode="CMYK")),
    "palette TIFF": ("tif", pillow(lambda a: Image.fromarray(a).quantize())),
    "16-bit PNG": ("png", pillow(lambda a: a[..., 0].astype(np.uint16) * 257)),
    "12-bit colour PNG": ("png", lambda path, a: imagecodecs.imwrite(path, a.astype(np.uint16) * 16)),
    "12-bit TIFF": ("tif", tiff(lambda a: a[..., 0].astype(np.uint16) * 16)),
    "big-endian TIFF": ("tif", tiff(lambda a: a.astype(np.uint16) * 257, byteorder=">")),
    "float TIFF": ("tiff", tiff(lambda a: a[..., 0].astype(np.float32) / 255)),
    "float TIFF to 255": ("tiff", tiff(lambda a: a[..., 0].astype(np.float32))),
    "LZW TIFF": ("tif", pillow(compression="tiff_lzw")),
    "planar TIFF": ("tif", tiff(lambda a: a.transpose(2, 0, 1), photometric="rgb", planarconfig="separate")),
    "white-is-zero TIFF": ("tif", tiff(lambda a: ~a[..., 0], photometric="miniswhite")),
    "OME channels": (
        "ome.tif",
        tiff(lambda a: a.transpose(2, 0, 1), photometric="minisblack", metadata={"axes": "CYX"}),
    ),
    "EXIF rotation": ("JPG", rotated),
    "TIFF rotation": ("tif", tiff(np.rot90, extratags=[(274, "H", 1, 6)])),
}
NAMES = [
    ("{}.png", "{}_mask.png"),
    ("{}_img.png", "{}_masks.png"),
    ("img_{}.png", "mask_{}.png"),
    ("Images/{}.PNG", "GT/{}.png"),
    ("images/{}.png", "masks/{}_binary.png"),
    ("images/{}.jpg", "labels/{}.jpg.png"),
    ("images/{}_edge.png", "masks/{}_edge.png"),
    ("brightfield/{}.png", "Ground Truth/{}.png"),
    ("{}.png", "annotations/{}.png"),
    ("images/prøve 水 {}.png", "masks/prøve 水 {}.png"),
    ("images/é{}.png", unicodedata.normalize("NFD", "masks/é{}.png")),
    ("images/{}/frame.png", "masks/{}/frame.png"),
    ("{}/images/frame.png", "{}/masks/frame.png"),
    ("{}/image.png", "{}/mask.png"),
]


def dataset(root, image=("png", None), mask=MASKS["0 and 255"], names=None):
    names = names or (f"images/{{}}.{image[0]}", f"masks/{{}}.{mask[0]}")
    for index, (stem, labels) in enumerate(zip(STEMS, LABELS, strict=True)):
        paths = [root / name.format(stem) for name in names]
        for path in paths:
            path.parent.mkdir(parents=True, exist_ok=True)
        (image[1] or pillow())(paths[0], photograph(labels, index))
        mask[1](paths[1], labels)
    return root


def assert_reads_as_clean(root, **options):
    found, _ = check_folder(data_settings(root, **options))
    assert found.problems == []
    assert sorted((e.foreground_pixels, e.height, e.width) for e in found.examples) == sorted(
        (a, 70, 110) for a in AREAS
    )
    return found


@pytest.mark.parametrize("form", MASKS)
def test_mask_forms(form, tmp_path):
    found = assert_reads_as_clean(dataset(tmp_path, mask=MASKS[form]))
    assert (found.encoding.kind == "instances") == ("labels" in form or "instances" in form)


@pytest.mark.parametrize("form", IMAGES)
def test_image_forms(form, tmp_path):
    found = assert_reads_as_clean(dataset(tmp_path, image=IMAGES[form]))
    for windows in (found.intensity, {}):  # As a model trained on them sees them, and as any other does.
        rgb = intensity.to_rgb(read_image(found.examples[0].pair.image), windows)
        assert np.abs(rgb.mean(-1) - photograph(LABELS[0]).mean(-1)).mean() < 6  # Luma is 5 above the mean.


@pytest.mark.parametrize("names", NAMES, ids=str)
def test_names(names, tmp_path):
    found = assert_reads_as_clean(dataset(tmp_path, names=names))
    assert all((read_image(e.pair.image)[..., 0] < 125).sum() == e.foreground_pixels for e in found.examples)


def test_clutter_is_ignored_and_foreign_formats_are_named(tmp_path):
    dataset(tmp_path)
    for name in ("images/.DS_Store", "images/._cell1.png", "masks/Thumbs.db", "notes.txt", "a.czi", "images/b.avi"):
        (tmp_path / name).write_bytes(b"not an image")
    (tmp_path / "images" / "loop").symlink_to(tmp_path)
    assert all(name in " ".join(assert_reads_as_clean(tmp_path).notes) for name in ("a.czi", "b.avi"))


@pytest.mark.parametrize(
    ("mask", "foreground"),
    [
        (("png", pillow(lambda m: ~white(m))), "dark"),
        (("jpg", pillow(lambda m: ~white(m), quality=90)), "dark"),
        (("png", pillow(lambda m: ~red(white(m)))), "dark"),
        (("png", pillow(lambda m: 1 + (m > 0).astype(np.uint8))), "2"),
        (("png", pillow(lambda m: np.where(m, 1, 2 * speckled_classes(m) // 4 * 2).astype(np.uint8))), "1"),
        (("png", pillow(lambda m: np.dstack([white(m), 0 * m, white(speckled_classes(m) == 2)]))), "#ff0000"),
        (("png", pillow(lambda m: np.where(np.arange(110) < 55, 128, 255).astype(np.uint8) * (m > 0))), "any"),
    ],
)
def test_ambiguous_masks_name_the_flag_that_settles_them(mask, foreground, tmp_path):
    assert "--foreground" in refusal("check", f"--data={dataset(tmp_path, mask=mask)}")
    assert_reads_as_clean(tmp_path, foreground=foreground)


def test_two_classes_are_not_taken_for_instances(tmp_path):
    assert "values 1, 2" in refusal("check", f"--data={dataset(tmp_path, mask=('png', pillow(speckled_classes)))}")
    assert "No mask holds" in refusal("check", f"--data={tmp_path}", "--foreground=7")


def test_two_colours_in_a_jpeg_are_not_merged(tmp_path):
    def colours(labels):
        return np.dstack([white(labels) * (np.arange(110) < 55), white(labels) * (np.arange(110) >= 55), 0 * labels])

    assert "--foreground" in refusal("check", f"--data={dataset(tmp_path, mask=('jpg', pillow(colours)))}")


def test_one_inverted_mask_is_named(tmp_path):
    save(dataset(tmp_path) / "masks/cell2.png", ~white(LABELS[2]))
    assert "cell2" in refusal("check", f"--data={tmp_path}")


def test_every_problem_is_reported_at_once_and_train_checks_the_same(tmp_path, capsys):
    root = dataset(tmp_path / "data")
    (root / "masks/cell2.png").unlink()
    (root / "images/cell10.png").write_bytes((root / "images/cell10.png").read_bytes()[:900])
    save(root / "masks/cell1.png", white(LABELS[0])[:-9])
    save(root / "masks/stray.png", white(LABELS[0]))
    save(root / "images/empty.tif", photograph(LABELS[3]))
    refusal("check", f"--data={root}", "--json")
    problems = json.loads(capsys.readouterr().out)["problems"]
    expected = [
        "cell2.png has no mask",
        "cell10.png is damaged",
        "is 110x70 pixels",
        "stray.png has no image",
        "empty.tif",
    ]
    assert [sum(words in problem for problem in problems) for words in expected] == [1] * len(problems)
    message = refusal("train", f"--data={root}", f"--workdir={tmp_path / 'run'}")
    assert all(problem in message for problem in problems)


def test_json_lists_the_pairs(tmp_path, capsys):
    cli("check", f"--data={dataset(tmp_path)}", "--json")
    first = json.load(io.StringIO(capsys.readouterr().out))["pairs"][0]
    assert (first["mask"], first["height"], first["width"]) == (str(tmp_path / "masks/cell1.png"), 70, 110)
    assert first["foreground_pixels"] == AREAS[0]


def splits_by_name(root, **options):
    found, assigned = check_folder(data_settings(root, **options))
    assert found.problems == []
    return {example.name: split for example, split in zip(found.examples, assigned, strict=True)}


def test_split_folders_are_respected(tmp_path):
    for folder in ("train", "val", "Test"):
        labelled_folder(tmp_path, 3, f"{folder}_images/{{}}.png", f"{folder}_masks/{{}}.png")
    found = {(name.partition("_")[0], split) for name, split in splits_by_name(tmp_path).items()}
    assert found == {("train", "train"), ("val", "validation"), ("Test", "test")}


def test_copies_and_groups_never_straddle_the_split(tmp_path):
    for video in range(4):
        labelled_folder(tmp_path / "copies", 6, f"images/{video}/{{}}.png", f"masks/{video}/{{}}.png")
    for index in range(24):
        save(tmp_path / f"groups/images/v{index // 4}_{index}.png", photograph(LABELS[0], index))
        save(tmp_path / f"groups/masks/v{index // 4}_{index}.png", LABELS[0] > 0)
    seen = set()
    for seed in range(5):
        copies = splits_by_name(tmp_path / "copies", split_seed=seed)
        groups = splits_by_name(tmp_path / "groups", split_seed=seed, group=r"(v\d+)_")
        assert len({(name[-5], split) for name, split in copies.items()}) == 6
        assert len({(name[:9], split) for name, split in groups.items()}) == 6
        assert set(copies.values()) == set(groups.values()) == {"train", "validation", "test"}
        seen.add(str(groups))
    assert len(seen) > 1
    assert splits_by_name(tmp_path / "copies", split_seed=4) == copies


def test_real_datasets(real_data):
    worms, _ = check_folder(data_settings(real_data("BBBC010")))
    assert (len(worms.examples), worms.problems, worms.intensity) == (97, [], {"integer": (0, 4095)})
    pond, _ = check_folder(data_settings(real_data("EMDS-5")))
    assert (len(pond.examples), pond.problems) == (420, [])
    for example in pond.examples:
        assert example.foreground_pixels == (np.asarray(Image.open(example.pair.mask).convert("L")) > 127).sum()
