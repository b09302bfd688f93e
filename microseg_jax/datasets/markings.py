"""Draws on a training sample what users' pictures show beside organisms: lettering, bars, arrows and ruled lines."""

from collections.abc import Callable
from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from microseg_jax.datasets import samples
from microseg_jax.formats import view

Random = np.random.Generator

_FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono", "DejaVuSerif-Bold", "STIXGeneral", "STIXGeneralBol")
_LIGHT_INKS = ("white", "white", "white", "white", "yellow", "red", "lime")
_PHRASES = ("{} \xb5m", "{}\xb5m", "{} nm", "{}:{}:{}", "t = {} min", "{}.{} h", "{}x", "{}/{}/20{}", "{}{}", "Day {}")
_LETTERS = list("ABCDEFGHIKLMNOPRSTUWXZabcdefghiklmnoprstuvwxy  ")
_GRID_SHARE, _PLATE_SHARE = 0.5, 0.2


def drawn_on(sample: np.ndarray, random: Random) -> np.ndarray:
    """A square sample, as `samples.pack` makes it. An organism stays one under ink, but not under a caption's plate."""
    marked = sample.copy()
    if random.random() < _GRID_SHARE:
        marked[..., :3] = (sample[..., :3] + _grid(random, len(sample))[..., None]).clip(0, 255).round()
        return marked
    side = round(len(sample) / 2 ** random.uniform(-0.7, 2))  # The ink was there before the frame was resized.
    ink, plate = Image.new("L", (side, side)), Image.new("L", (side, side))
    x, y = random.uniform(0.3, 0.7, 2) * side
    size = max(2 ** random.uniform(-4.3, -1.2) * side, 6)
    _INKED[random.integers(len(_INKED))](random, ImageDraw.Draw(ink), x, y, size)
    picture = Image.fromarray(marked[..., :3])
    wants_light_ink = random.random() > sample[..., :3].mean() / 255
    colour = str(random.choice(_LIGHT_INKS if wants_light_ink else ["black"]))
    if random.random() < _PLATE_SHARE and (box := ink.getbbox()):
        ImageDraw.Draw(plate).rectangle(np.add(box, size / 3 * np.array([-1, -1, 1, 1])).tolist(), fill=255)
    plate, ink = (layer.resize(picture.size, Image.Resampling.BILINEAR) for layer in (plate, ink))
    picture.paste("white" if colour == "black" else "black", mask=plate)
    picture.paste(colour, mask=ink)
    marked[..., :3] = picture
    marked[np.asarray(plate) > 127, samples.LABELS] = 0
    return marked


def _caption(random: Random, pen: ImageDraw.ImageDraw, x: float, y: float, size: float) -> None:
    numbers = random.choice([*range(60), *[0, 10, 20, 50, 100, 200] * 8], 3)
    phrase = str(random.choice(_PHRASES)).format(*(f"{number:02}" for number in numbers))
    words = "".join(random.choice(_LETTERS, random.integers(1, 9)))
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts", "ttf", f"{random.choice(_FONTS)}.ttf"), size)
    pen.fontmode = str(random.choice(["L", "L", "1"]))  # With smooth edges, or without.
    pen.text((x, y), phrase if random.random() < 0.75 else words, 255, font, anchor="mm")


def _scale_bar(random: Random, pen: ImageDraw.ImageDraw, x: float, y: float, size: float) -> None:
    reach, thickness = size * random.uniform(0.8, 4), size * random.uniform(0.05, 0.5)
    pen.rectangle((x - reach, y, x + reach, y + thickness), 255)
    if random.random() < 0.8:
        _caption(random, pen, x, y + random.choice([-0.7 * size, 0.7 * size + thickness]), size)


def _arrow(random: Random, pen: ImageDraw.ImageDraw, x: float, y: float, size: float) -> None:
    flank = size * random.uniform(0.2, 0.5)
    pen.polygon([(x, y), (x + size, y - flank), (x + size, y + flank)], 255)
    pen.rectangle((x + size, y - flank / 4, x + size * random.choice([1, 2, 3]), y + flank / 4), 255)


def _eyepiece_scale(random: Random, pen: ImageDraw.ImageDraw, x: float, y: float, size: float) -> None:
    step, width = max(size * random.uniform(0.2, 0.6), 3), round(size / 16) or 1
    for tick in range(-25, 26):
        reach = size * (0.4 if tick % 5 else 0.8)
        pen.line((x + tick * step, y - reach, x + tick * step, y + reach), 255, width)
    pen.line((x - 25 * step, y, x + 25 * step, y), 255, width)


def _grid(random: Random, side: int) -> np.ndarray:
    """[side,side]: the greys that a counting chamber's lines add. They may be threefold, uneven, or have a halo."""
    drawn = round(side / 2 ** random.uniform(0, 2))
    pitch, width = drawn * 2 ** random.uniform(-2.5, 1.5), drawn * 2 ** random.uniform(-7.5, -4.5)
    width = max(min(width, pitch / 24), 0.75)
    copies = [0] if random.random() < 0.85 else [-4, 0, 4]
    squareness, halo = random.choice([2, 4, 30]), random.choice([0, 0, 0, 0.3, 0.6])
    y, x = np.mgrid[:drawn, :drawn] - drawn / 2
    skew = random.uniform(-0.08, 0.08)

    def lines(across: np.ndarray) -> np.ndarray:
        away = ((across + pitch / 2) % pitch - pitch / 2) / width
        apart = np.abs(away - np.reshape(copies, (-1, 1, 1)))
        return (np.exp(-(apart**squareness)) - halo * np.exp(-(apart**2) / 5)).sum(0)

    # One line always passes near the middle, however far apart they lie.
    rows = lines(y + skew * x + drawn * random.uniform(-0.3, 0.3))
    columns = lines(x - skew * y + random.uniform(0, pitch))
    crossed = np.where(np.abs(rows) > np.abs(columns), rows, columns)
    crossed = view.resize(ndimage.gaussian_filter(crossed, random.uniform(0, 1), output=np.float32), (side, side))
    unevenness = view.resize(random.uniform(random.choice([0.5, 1]), 1, (5, 5)).astype(np.float32), (side, side))
    return random.choice([-1, 1]) * random.uniform(30, 150) * unevenness * crossed


_INKED: tuple[Callable[..., None], ...] = (*[_caption] * 4, *[_scale_bar] * 3, _arrow, _eyepiece_scale)
