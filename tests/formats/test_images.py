import struct
import zlib

import numpy as np
import pytest
import tifffile
from helpers import save
from PIL import Image, ImageOps

import microseg_jax as ms

STACK = np.random.default_rng(0).integers(0, 4096, (3, 2, 2, 20, 30), np.uint16)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_orientation_agrees_with_pillow(orientation, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = orientation
    path = save(tmp_path / "a.png", np.arange(36, dtype=np.uint8).reshape(3, 4, 3), exif=exif)
    assert np.array_equal(ms.read_image(path), ImageOps.exif_transpose(Image.open(path)))


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}])
def test_stacks_follow_their_axes(options, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK, metadata={"axes": "TZCYX"}, **options)
    planes = list(ms.read_planes(tmp_path / "a.tif"))
    assert [plane.position for plane in planes] == [f"t00{t}_z00{z}" for t in range(3) for z in range(2)]
    assert np.array_equal(planes[3].pixels, STACK[1, 1].transpose(1, 2, 0))
    assert np.array_equal(next(ms.read_planes(tmp_path / "a.tif", channel=1)).pixels[..., 0], STACK[0, 0, 1])
    with pytest.raises(ms.UserError, match="is a stack"):
        ms.read_image(tmp_path / "a.tif")


def test_three_time_points_are_not_colours_and_five_channels_need_a_choice(tmp_path):
    tifffile.imwrite(tmp_path / "t.tif", STACK[:, 0, 0], imagej=True, metadata={"axes": "TYX"})
    assert [plane.pixels.shape for plane in ms.read_planes(tmp_path / "t.tif")] == [(20, 30, 1)] * 3
    tifffile.imwrite(tmp_path / "c.tif", STACK.reshape(-1, 20, 30)[:5], imagej=True, metadata={"axes": "CYX"})
    with pytest.raises(ms.UserError, match=r"5 channels.*--channel"):
        ms.read_image(tmp_path / "c.tif")


@pytest.mark.parametrize("options", [{"imagej": True}, {"ome": True}, {"metadata": None, "compression": "zlib"}])
def test_a_cut_off_stack_is_damaged_not_shorter(options, tmp_path):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, STACK.reshape(-1, 20, 30), **options)
    path.write_bytes(path.read_bytes()[:8000])
    with pytest.raises(ms.UserError, match=r"a\.tif is damaged"):
        list(ms.read_planes(path))


@pytest.mark.parametrize(
    ("options", "micrometres"),
    [
        ({"imagej": True, "resolution": (4, 4), "metadata": {"unit": "micron"}}, 0.25),
        ({"imagej": True, "resolution": (4, 2), "metadata": {"unit": "um"}}, None),
        ({"imagej": True, "resolution": (300, 300), "metadata": {"unit": "inch"}}, None),
        ({"ome": True, "metadata": {"PhysicalSizeX": 650, "PhysicalSizeXUnit": "nm", "PhysicalSizeY": 0.65}}, 0.65),
        ({"ome": True}, None),
        ({"resolution": (72, 72), "resolutionunit": "inch"}, None),
    ],
)
def test_pixel_size_comes_only_from_microscope_metadata(options, micrometres, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", STACK[0, 0, 0], **options)
    assert next(ms.read_planes(tmp_path / "a.tif")).pixel_size == pytest.approx(micrometres)


@pytest.mark.parametrize("side", [11_000, 90_000])
@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
def test_too_many_pixels_are_refused_from_the_header(side, tmp_path):
    data = bytearray(save(tmp_path / "a.png", np.zeros((2, 2), np.uint8)).read_bytes())
    data[16:24] = struct.pack(">II", side, side)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(ms.UserError, match="limit is 120,000,000"):
        ms.read_image(tmp_path / "a.png")
