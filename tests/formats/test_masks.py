"""Masks in each form that people save. Each gives the drawn objects, or is refused with the flag to pass."""

import imagecodecs
import numpy as np
import pytest
import tifffile
from helpers import save, two_discs
from mask_reading import COLOURS, read_files, refusal
from PIL import Image, ImageFilter

from microseg_jax.support.errors import UserError

LABELS = [two_discs(0), two_discs(1), two_discs(2), two_discs() * 0]
AREAS = [np.count_nonzero(labels) for labels in LABELS]
WHITE_FIRST = np.vstack([[255] * 3, COLOURS[1:], np.zeros((246, 3))]).astype(np.uint8)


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


def rotated(path, labels):
    exif = Image.Exif()
    exif[0x0112] = 6
    save(path, np.rot90(white(labels)), exif=exif, quality=97)


def soft(labels):
    blurred = np.asarray(Image.fromarray(white(labels)).filter(ImageFilter.BoxBlur(1)))
    return np.where(labels > 0, np.maximum(blurred, 140), np.minimum(blurred, 110))


def speckled_classes(labels):
    classes = (labels > 0).astype(np.uint8)
    classes[1:4, 3::9], classes[-4:-1, 3::9] = 1, 2
    return classes


def red(levels):
    return np.dstack([levels, 0 * levels, 0 * levels])


def once_a_jpeg(labels):
    return imagecodecs.jpeg_decode(imagecodecs.jpeg_encode(white(labels), 90))


MASKS = {
    "0 and 255": ("png", pillow(white)),
    "0 and 1": ("png", pillow(lambda m: (m > 0).astype(np.uint8))),
    "0 and -1": ("tif", tiff(lambda m: white(m).astype(np.int8))),
    "1 or 255, by file": ("png", pillow(lambda m: (m > 0) * np.uint8(1 if m.max() == 3 else 255))),
    "1 bit": ("png", pillow(lambda m: m > 0)),
    "1-bit TIFF": ("tif", tiff(lambda m: m > 0)),
    "BMP": ("bmp", pillow(white)),
    "GIF": ("gif", pillow(white)),
    "palette": ("png", pillow(lambda m: paletted(m > 0, [0, 0, 0, 0, 0, 128]))),
    "palette with black last": ("png", pillow(lambda m: paletted(m == 0, [255, 255, 255, 0, 0, 0]))),
    "colour": ("png", pillow(lambda m: red(white(m)))),
    "colour instances": ("png", pillow(lambda m: COLOURS[m])),
    "colour instances on white": ("png", pillow(lambda m: WHITE_FIRST[m])),
    "labels whose palette starts white": ("png", pillow(lambda m: paletted(m, WHITE_FIRST.ravel().tolist()))),
    "labels whose table starts white": ("tif", tiff(lambda m: m, colormap=WHITE_FIRST.T.astype(np.uint16) * 256)),
    "soft colour": ("png", pillow(lambda m: red(soft(m)))),
    "opaque RGBA": ("png", pillow(white, "RGBA")),
    "black paint on a clear layer": ("png", pillow(lambda m: np.dstack([0 * m] * 3 + [white(m)]))),
    "white under a clear layer": ("png", pillow(lambda m: np.dstack([0 * m + 255, white(m)]))),
    "soft edges": ("png", pillow(soft)),
    "JPEG": ("jpg", pillow(white, quality=90)),
    "JPEG saved again as PNG": ("png", pillow(once_a_jpeg)),
    "instance labels": ("png", pillow()),
    "labels on a background of 1": ("png", pillow(lambda m: m + 1)),
    "16-bit labels": ("tif", tiff(lambda m: m.astype(np.uint16) * 256)),
    "32-bit labels": ("tif", tiff(lambda m: m.astype(np.int32) * 70_000)),
    "64-bit labels": ("tif", tiff(lambda m: m.astype(np.uint64))),
    "float labels": ("tif", tiff(lambda m: m.astype(np.float32))),
    "float": ("tif", tiff(lambda m: (m > 0).astype(np.float32))),
    "ImageJ's inverting table": ("tif", tiff(white, photometric="miniswhite")),
    "EXIF rotation": ("jpg", rotated),
}


def written(folder, ending, write):
    paths = [folder / f"{index}.{ending}" for index in range(len(LABELS))]
    for path, labels in zip(paths, LABELS, strict=True):
        write(path, labels)
    return paths


def assert_clean(found):
    assert [(each.mask.sum(), each.count) for each in found] == list(zip(AREAS, [2, 2, 2, 0], strict=True))
    assert all(each.known is None for each in found)


@pytest.mark.parametrize("form", MASKS)
def test_mask_forms(form, tmp_path):
    settled, found = read_files(written(tmp_path, *MASKS[form]))
    assert_clean(found)
    assert settled.separates_objects == ("labels" in form or "instances" in form)


@pytest.mark.parametrize(
    ("ending", "write", "foreground"),
    [
        ("png", pillow(lambda m: ~white(m)), "dark"),
        ("jpg", pillow(lambda m: ~white(m), quality=90), "dark"),
        ("png", pillow(lambda m: ~red(white(m))), "dark"),
        ("png", pillow(lambda m: 1 + (m > 0).astype(np.uint8)), "2"),
        ("png", pillow(lambda m: np.where(m, 1, speckled_classes(m) // 2 * 2).astype(np.uint8)), "1"),
        ("png", pillow(lambda m: np.dstack([white(m), 0 * m, white(speckled_classes(m) == 2)])), "#ff0000"),
        ("png", pillow(lambda m: np.where(np.arange(110) < 55, 128, 255).astype(np.uint8) * (m > 0)), "any"),
    ],
)
def test_ambiguous_masks_name_the_flag_that_settles_them(ending, write, foreground, tmp_path):
    paths = written(tmp_path, ending, write)
    with pytest.raises(UserError, match="--foreground"):
        read_files(paths)
    assert_clean(read_files(paths, foreground)[1])


def test_dark_does_not_invert_a_palette_that_starts_white(tmp_path):
    paths = written(tmp_path, "png", pillow(lambda m: paletted(m > 0, [255, 255, 255, 200, 0, 0])))
    assert_clean(read_files(paths, "dark")[1])


def test_two_classes_are_not_taken_for_instances():
    arrays = [speckled_classes(labels) for labels in LABELS]
    assert "values 1, 2" in refusal(arrays)
    assert "--foreground=classes" in refusal(arrays)
    assert "No mask holds" in refusal(arrays, foreground="7")
    assert "not understood" in refusal(arrays, foreground="cells")


def test_two_colours_in_a_jpeg_are_not_merged(tmp_path):
    def halves(labels):
        return np.dstack([white(labels) * (np.arange(110) < 55), white(labels) * (np.arange(110) >= 55), 0 * labels])

    paths = written(tmp_path, "jpg", pillow(halves))
    for foreground, words in (("", "several classes"), ("classes", "needs exact values")):
        with pytest.raises(UserError, match=words):
            read_files(paths, foreground)


def test_one_inverted_mask_is_named():
    assert "m2" in refusal([white(LABELS[0]), white(LABELS[1]), ~white(LABELS[2]), white(LABELS[3])])
