"""TIFF files as programs really write them: unstated axes, display tables, OME sets and scales."""

import io
import logging

import numpy as np
import pytest
import tifffile
from helpers import photograph, save, two_discs
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from PIL import Image

import microseg_jax as ms
from microseg_jax.formats import tiff

DATA = np.random.default_rng(0).integers(0, 4096, (12, 20, 30), np.uint16)
BYTES = (DATA >> 4).astype(np.uint8)
RAMP = np.arange(256, dtype=np.uint16) * 257
SCALE = 'PhysicalSizeX="0.5" PhysicalSizeY="0.5"'
quick = settings(max_examples=60, deadline=None, derandomize=True)


def written(array, **options):
    buffer = io.BytesIO()
    tifffile.imwrite(buffer, array, **options)
    return buffer.getvalue()


def described(array, description, **options):
    return written(array, description=description.encode(), metadata=None, photometric="minisblack", **options)


def page_by_page(pages):
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer) as writer:
        for page in pages:
            writer.write(page)
    return buffer.getvalue()


def read(source, channel=None, **options):
    """[N,C,H,W]"""
    return np.stack([plane.pixels for plane in ms.read_planes(source, channel, **options)]).transpose(0, 3, 1, 2)


def only(source):
    (plane,) = ms.read_planes(source)
    return plane


def ome(*images, uuid=""):
    start = '<?xml version="1.0" encoding="UTF-8"?><OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06"'
    own = f' UUID="{uuid}"' if uuid else ""
    return f"{start}{own}>{''.join(images)}</OME>"


def image(data="<TiffData/>", t=1, c=1, scale=SCALE, name="a"):
    sizes = f'SizeX="30" SizeY="20" SizeZ="1" SizeT="{t}" SizeC="{c}"'
    return f'<Image Name="{name}"><Pixels DimensionOrder="XYCZT" {sizes} {scale}>{data}</Pixels></Image>'


def link(number, first=""):
    return f'<TiffData IFD="0" {first}><UUID FileName="{number}.ome.tif">urn:uuid:{number}</UUID></TiffData>'


@pytest.mark.parametrize("options", [{}, {"metadata": None}, {"imagej": True}, {"compression": "zlib"}])
@pytest.mark.parametrize("count", [2, 5, 12])
def test_channels_last(count, options):
    file = written(DATA[:count].transpose(1, 2, 0), **options)
    assert np.array_equal(read(file, 1), DATA[None, 1:2])
    if count == 2:
        assert np.array_equal(read(file), DATA[None, :2])
    else:
        with pytest.raises(ms.UserError, match=f"{count} channels.*--channel"):
            read(file)


def test_films_with_unstated_channels():
    film = DATA.reshape(6, 2, 20, 30)
    assert np.array_equal(read(written(film.transpose(0, 2, 3, 1))), film)
    assert np.array_equal(read(written(film), 1), film[:, 1:])
    assert np.array_equal(read(written(film.swapaxes(0, 1)), 1), film[:, 1:])


@pytest.mark.parametrize("write", [written, page_by_page, lambda pages: written(pages, metadata=None)])
def test_unstated_pages_are_a_stack_unless_a_channel_is_asked_for(write):
    assert np.array_equal(read(write(DATA[:5])), DATA[:5, None])
    assert np.array_equal(read(write(DATA[:5]), 4), DATA[None, 4:5])
    with pytest.raises(ms.UserError, match="5 channels"):
        read(write(DATA[:5]), 5)
    with pytest.raises(ms.UserError, match=r"12 pages are channels or a stack.*--channel"):
        read(write(DATA), 1)
    assert np.array_equal(read(write(DATA), 1, remembered=True), DATA[:, None])


def test_a_file_with_one_channel_serves_any():
    assert np.array_equal(read(written(DATA[0]), 2), DATA[None, :1])
    for options in ({"imagej": True}, {"ome": True}, {}):
        assert np.array_equal(read(written(DATA[:2], metadata={"axes": "TYX"}, **options), 1), DATA[:2, None])


@pytest.mark.parametrize("shape", [(1, 20, 30), (20, 30, 1), (1, 1, 20, 30)])
def test_an_axis_of_one_makes_no_stack(shape):
    plane = only(written(DATA[0].reshape(shape)))
    assert plane.position == ""
    assert np.array_equal(plane.pixels[..., 0], DATA[0])


@pytest.mark.parametrize("planes", [DATA[:4], BYTES[:4]])
@pytest.mark.parametrize("layout", ["separate", "contig"])
def test_a_fourth_plane_of_data_is_no_alpha(planes, layout):
    file = written(
        planes if layout == "separate" else planes.transpose(1, 2, 0), photometric="rgb", planarconfig=layout
    )
    assert np.array_equal(read(file, 3), planes[None, 3:])
    with pytest.raises(ms.UserError, match="4 channels"):
        read(file)


@pytest.mark.parametrize("alpha", [BYTES[3] | 255, (BYTES[3] > 200) * np.uint8(128)])
def test_real_alpha_is_kept_apart(alpha):
    file = written(np.dstack([*BYTES[:3], alpha]), photometric="rgb")
    assert np.array_equal(read(file), BYTES[None, :3])
    assert np.array_equal(only(file).alpha, alpha)
    assert np.array_equal(read(file, 3)[0, 0], alpha)


@pytest.mark.parametrize("hue", [(0, 1, 0), (1, 0, 1), (1, 0.5, 0), (1, 1, 1)])
def test_a_tint_is_not_applied(hue, tmp_path):
    table = np.outer(hue, RAMP).astype(np.uint16)
    png = Image.fromarray(BYTES[0])
    png.putpalette((table.T >> 8).astype(np.uint8).tobytes())
    for file in (written(BYTES[0], imagej=True, colormap=table), save(tmp_path / "a.png", png)):
        assert np.array_equal(read(file), BYTES[None, :1])
        assert np.array_equal(read(file, 0), BYTES[None, :1])


@pytest.mark.parametrize(("black", "white"), [(0, 65535), (0, 4095), (500, 3000)])
def test_a_deep_table_loses_no_level(black, white):
    table = np.outer((0, 1, 1), np.interp(np.arange(65536), (black, white), (0, 65535))).astype(np.uint16)
    assert np.array_equal(read(written(DATA[0], photometric="palette", colormap=table)), DATA[None, :1])


def test_other_palettes_give_their_colours_and_their_indices():
    few_greys = np.tile(np.minimum(np.arange(256) * 4, 255), (3, 1))
    for table in (np.random.default_rng(0).integers(0, 256, (3, 256)), few_greys):
        plane = only(written(BYTES[0], photometric="palette", colormap=table.astype(np.uint16) * 257))
        assert np.array_equal(plane.pixels, table.T[BYTES[0]])
        assert np.array_equal(plane.stored, BYTES[0])


def test_white_is_zero_keeps_every_level():
    twelve_bits = bytearray(written(DATA[0], photometric="miniswhite"))
    assert np.array_equal(read(bytes(twelve_bits))[0, 0], 65535 - DATA[0])
    packed = np.packbits(np.unpackbits(DATA[0].astype(">u2").view(np.uint8)).reshape(-1, 16)[:, 4:])
    buffer = io.BytesIO(twelve_bits)
    with tifffile.TiffFile(buffer) as file:
        file.pages.first.tags["BitsPerSample"].overwrite(12)
        file.pages.first.tags["StripByteCounts"].overwrite(packed.size)
        buffer.seek(file.pages.first.dataoffsets[0])
        buffer.write(packed.tobytes())
    plane = only(buffer.getvalue())
    assert np.array_equal(plane.pixels[..., 0], 4095 - DATA[0])
    assert np.array_equal(plane.stored, DATA[0])
    assert np.array_equal(read(written(BYTES[0], colormap=np.tile(RAMP[::-1], (3, 1))))[0, 0], ~BYTES[0])


@pytest.mark.parametrize(("mode", "compression"), [("YCbCr", None), ("YCbCr", "jpeg"), ("LAB", None), ("LAB", "lzma")])
def test_other_colour_spaces_become_rgb(mode, compression, tmp_path):
    rgb = photograph(two_discs()) // np.array([1, 2, 3], np.uint8)
    path = save(tmp_path / "a.tif", Image.fromarray(rgb).convert(mode), compression=compression)
    assert np.abs(ms.read_image(path).astype(int) - rgb).mean() < 4


@pytest.mark.parametrize("uuids", [True, False])
@pytest.mark.parametrize("axis", ["position", "T", "C"])
def test_each_file_of_a_set_gives_its_own_picture(axis, uuids, tmp_path):
    links = "".join(link(number, f'First{axis}="{number}"') for number in range(3))
    images = [image(link(n)) for n in range(3)] if axis == "position" else [image(links, **{axis.lower(): 3})]
    for number in range(3):
        xml = ome(*images, uuid=f"urn:uuid:{number}" if uuids else "")
        (tmp_path / f"{number}.ome.tif").write_bytes(described(DATA[number], xml))
    for number in range(3):  # The later ones have lost their siblings.
        path = tmp_path / f"{number}.ome.tif"
        for plane in (only(path), only(path.read_bytes()), only(path.rename(tmp_path / "renamed.tif"))):
            assert (plane.position, plane.pixel_size) == ("", 0.5)
            assert np.array_equal(plane.pixels[..., 0], DATA[number])


def test_a_file_of_another_channel_is_not_passed_off_as_the_one_asked_for():
    file = described(DATA[1], ome(image(link(0) + link(1, 'FirstC="1"'), c=2), uuid="urn:uuid:1"))
    assert np.array_equal(read(file, 1), DATA[None, 1:2])
    with pytest.raises(ms.UserError, match="holds channel 1 and not channel 0"):
        read(file, 0)


def test_an_acquisition_that_stopped_between_channels():
    file = described(DATA[:5], ome(image(t=9, c=2)))
    assert np.array_equal(read(file), DATA[:4].reshape(2, 2, 20, 30))
    assert np.array_equal(read(file, 0), DATA[:5:2, None])


def test_a_channel_that_skips_time_points_must_be_picked():
    places = [(0, 0), (0, 1), (1, 0), (2, 0), (2, 1)]
    data = "".join(f'<TiffData IFD="{page}" FirstT="{t}" FirstC="{c}"/>' for page, (t, c) in enumerate(places))
    file = described(DATA[:5], ome(image(data, t=3, c=2)))
    assert [plane.position for plane in ms.read_planes(file, 1)] == ["t000", "t002"]
    with pytest.raises(ms.UserError, match="--channel"):
        read(file)


@pytest.mark.parametrize(
    "xml",
    [
        ome(image(t=3, name="R&D \x01")),
        ome(image(t=3, name="a<b")),
        ome(image(t=3))[:-20],
        ome(image(t=1)),
        ome(image(t="many")),
        ome(image('<TiffData FirstT="7"/>', t=3)),
        ome(image(t=3, scale='PhysicalSizeX="0,5"')),
    ],
)
def test_faulty_xml_costs_neither_pixels_nor_scale(xml, caplog):
    assert np.array_equal(read(described(DATA[:3], xml)), DATA[:3, None])
    assert next(ms.read_planes(described(DATA[:3], xml))).pixel_size == 0.5
    assert not caplog.records


def test_ome_images_of_several_kinds_agree_with_tifffile():
    buffer = io.BytesIO()
    with tifffile.TiffWriter(buffer, ome=True) as writer:
        writer.write(BYTES[:3].T, photometric="rgb", subifds=1, metadata={"PhysicalSizeX": 2})
        writer.write(BYTES[:3].T[::2, ::2], photometric="rgb", subfiletype=1)
        writer.write(DATA.reshape(2, 6, 20, 30), metadata={"axes": "CZYX", "PhysicalSizeX": 3})
        writer.write(DATA[:3], photometric="rgb", planarconfig="separate")
    first, *slices, last = ms.read_planes(buffer.getvalue())
    assert [(p.position, p.pixel_size) for p in (first, slices[5], last)] == [
        ("s000", 2),
        ("s001_z005", 3),
        ("s002", None),
    ]
    assert np.array_equal(first.pixels, BYTES[:3].T)
    assert np.array_equal(slices[5].pixels, np.dstack(DATA[5::6]))
    assert np.array_equal(last.pixels, np.dstack(DATA[:3]))


@pytest.mark.parametrize("description", ["ImageJ=1.54\nimages=9\nslices=9\n", '{"shape": [9, 20, 30]}'])
@pytest.mark.parametrize("compression", [None, "zlib"])
@pytest.mark.parametrize("count", [1, 2])
def test_part_of_a_stack_with_the_description_of_the_whole(description, compression, count, caplog):
    assert np.array_equal(read(described(DATA[:count], description, compression=compression)), DATA[:count, None])
    assert not caplog.records
    logging.getLogger("tifffile").warning("for another caller")
    assert caplog.records


FORMS = [{}, {"imagej": True}, {"ome": True}, {"imagej": True, "truncate": True}, {"truncate": True}]
FORMS += [{"compression": "zlib"}, {"ome": True, "compression": "lzw"}, {"bigtiff": True, "tile": (16, 16)}]


@pytest.mark.parametrize("options", FORMS, ids=str)
@settings(quick, max_examples=25)
@given(st.integers(5, 995))
def test_a_cut_off_file_is_damaged_or_has_lost_nothing(options, thousandths):
    file = written(DATA, metadata={"axes": "TYX"}, **options)
    assert np.array_equal(read(file), DATA[:, None])
    try:
        found = read(file[: len(file) * thousandths // 1000])
    except ms.UserError as error:
        found = str(error)
    assert "is damaged" in found if isinstance(found, str) else np.array_equal(found, DATA[:, None])


def imagej(unit, density, tag="NONE"):
    return described(DATA[0], f"ImageJ=1.54\nunit={unit}\n", resolution=(density, density), resolutionunit=tag)


def in_ome(size, unit):
    return described(DATA[0], ome(image(scale=f'PhysicalSizeX="{size}" PhysicalSizeXUnit="{unit}"')))


def metaseries(state, unit):
    values = {"state": ("bool", state), "x": ("float", 0.645), "y": ("float", 0.645), "units": ("string", unit)}
    props = "".join(f'<prop id="spatial-calibration-{k}" type="{t}" value="{v}"/>' for k, (t, v) in values.items())
    return described(DATA[0], f"<MetaData><PlaneInfo>{props}</PlaneInfo></MetaData>", software="MetaSeries")


SCALES = {
    "Micro-Manager": (imagej("um", 2000, "CENTIMETER"), 5),
    "Micro-Manager, not calibrated": (imagej("um", 1, "CENTIMETER"), None),
    "a stray centimetre tag": (imagej("um", 4, "CENTIMETER"), 0.25),
    "a stray inch tag": (imagej("um", 4, "INCH"), 0.25),
    "cm": (imagej("cm", 20_000, "CENTIMETER"), 0.5),
    "a print size in cm": (imagej("cm", 300 / 2.54, "CENTIMETER"), None),
    "meter": (imagej("meter", 2e6), 0.5),
    "Micrometres": (imagej("Micrometres", 2), 0.5),
    "escaped mu": (imagej(r"\u00B5m", 2), 0.5),
    "escaped angstrom": (imagej(r"\u00C5", 0.01), 0.01),
    "pixels": (imagej("pixels", 1), None),
    "OME m": (in_ome(6.5e-7, "m"), 0.65),
    "OME cm": (in_ome(1e-4, "cm"), 1),
    "OME angstrom": (in_ome(50, "\u212b"), 0.005),
    "OME mu": (in_ome(2, "\xb5m"), 2),
    "OME pixel": (in_ome(1, "pixel"), None),
    "OME nonsense": (in_ome("NaN", "nm"), None),
    "MetaMorph": (metaseries("on", "um"), 0.645),
    "MetaMorph, off": (metaseries("off", "um"), None),
    "MetaMorph in pixels": (metaseries("on", "pixel"), None),
}


@pytest.mark.parametrize("name", SCALES)
def test_scales(name):
    file, micrometres = SCALES[name]
    assert only(file).pixel_size == pytest.approx(micrometres)


def test_the_scale_of_a_metamorph_stk_file():
    def write(end):
        """UIC1 lists numbered values; a fraction or a text is given by its place in the file."""
        uic1 = (3, 1, 4, end, 5, end, 6, end + 8)
        uic2 = (0, 1, 2451545, 0, 2451545, 0)
        tags = [(33628, "I", 8, uic1), (33629, "2I", 3, uic2)]
        buffer = bytearray(written(DATA[0], extratags=tags, metadata=None, byteorder="<"))
        for code, kind, count in ((33628, 4, 4), (33629, 5, 1)):  # MetaMorph counts entries, not numbers.
            buffer[buffer.index(np.array([code, kind], "<u2").tobytes()) + 4] = count
        return bytes(buffer)

    file = write(len(write(0))) + np.array([129, 200, 3], "<u4").tobytes() + b"um\0"
    assert only(file).pixel_size == pytest.approx(0.645)


@quick
@given(
    arrays.arrays(
        st.sampled_from(["u1", "u2", "i2", "u4", "i8", "f4", "f8"]),
        st.tuples(st.integers(1, 20), st.integers(1, 20), st.integers(1, 5)),
    )
)
def test_encoded_arrays_come_back(array):
    last = array.shape[-1] - 1
    assert np.array_equal(read(tiff.encode(array), last)[0, 0], array[..., last], equal_nan=True)
    if last < 3:
        assert np.array_equal(only(tiff.encode(array)).pixels, array, equal_nan=True)
