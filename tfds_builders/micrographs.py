"""Draws synthetic bacteria and yeast, as microscopes of every kind show them. They add to scarce real labels."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
from microseg_jax.tfds_builders import chips, clutter, contrast, cultures, specimen
from microseg_jax.tfds_builders.cultures import Kind, Random
from scipy import ndimage

from microseg_jax.datasets.collages import round_field
from microseg_jax.formats import intensity, view


def microbes(random: Random, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """uint8 [H,W,3] and instances, at most of this size: a frame of small cells is smaller."""
    return _micrograph(random, height, width, cultures.KINDS, contrast.SHARES)


def in_chips(random: Random, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Microbes among the walls of a microfluidic chip."""
    return _micrograph(random, height, width, cultures.IN_CHIPS, contrast.SHARES, in_chip=True)


def shells(random: Random, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Large organisms whose pits and stripes are no cells."""
    return _micrograph(random, height, width, cultures.SHELLS, contrast.SHARES_OF_SHELLS)


def _micrograph(
    random: Random,
    height: int,
    width: int,
    kinds: Sequence[Kind],
    microscopes: Mapping[Callable[..., np.ndarray], float],
    in_chip: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    kind = kinds[random.choice(len(kinds), p=[each.share for each in kinds])]
    radius = float(np.exp(random.uniform(*np.log(kind.radii))))
    side = int(np.clip(radius * random.choice([20, 36, 110], p=[0.45, 0.4, 0.15]), 96, max(height, width)))
    cells = specimen.lay(random, kind, side, radius)
    free = ~ndimage.maximum_filter(cells.instances > 0, 3)
    amount = 2.5 if free.all() else 1
    show = list(microscopes)[random.choice(len(microscopes), p=list(microscopes.values()))]
    relief = clutter.relief(random, free, radius, amount)
    if in_chip:
        relief += chips.lanes(random, cells) if kind.in_lanes else chips.blocks(random, cells)
    light = np.atleast_3d(show(random, cells, relief)) * clutter.shadows(random, free, radius, amount)[..., None]
    if in_chip:
        light *= chips.smudges(random, side)[..., None]
    light = contrast.blur(light, 0.4 + min(radius * 0.33, 2) * random.random() ** 1.5)
    light *= np.exp(random.choice([0.01, 0.04, 0.15]) * specimen.noise(random, free.shape, side / 1.5))[..., None]
    instances = cells.instances
    if random.random() < 0.05 * amount:
        field = round_field(random, free.shape, side * random.uniform(0.35, 0.6))
        light, instances = light * field[..., None], instances * (field > 0.4)
    rgb = _photograph(random, light, ~free, show in contrast.ON_BLACK)
    if random.random() < 0.05 * amount:
        rgb = clutter.with_scale_bar(random, rgb)
    return rgb[:height, :width], instances[:height, :width]


def _photograph(random: Random, light: np.ndarray, cells: np.ndarray, on_black: bool) -> np.ndarray:
    """By a scientific camera, whose levels are then scaled, or by an 8-bit one."""
    background = float(np.median(light[light > 0]))
    signal = float(np.sqrt(np.mean(np.square(light[cells] - background)))) if cells.any() else 0.2 * background
    grain = contrast.blur(random.standard_normal(light.shape, np.float32), random.choice([0, 0, 0.7]))
    shot = np.sqrt(light / max(background, signal)).clip(0.5, 2)
    light = light + grain / grain.std() * shot * signal * 2 ** random.uniform(-5.5, -1.3)
    if random.random() < 0.5 and light.shape[-1] == 1:
        return intensity.to_rgb(light.astype(np.float32), {"least_span": 20, "background": 0.1 if on_black else 0.5})
    if on_black and cells.any():
        gain = random.uniform(90, 300) / light.max()
    else:
        gain = random.uniform(*(3, 40) if on_black else (70, 220)) / max(background, 0.05)
    tint = random.uniform(0.8, 1.15, 3) if random.random() < 0.4 else np.ones(3)
    return (light * gain * tint).clip(0, 255).astype(np.uint8)


def debris(random: Random, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Specks and nothing else, enlarged as a model would enlarge them if it took them for small cells."""
    shape = max(height, width), max(height, width)
    side = round(shape[0] / 2 ** random.uniform(0, 2))
    light = clutter.specks(random, side) * np.exp(0.04 * random.random() * specimen.noise(random, (side, side), side))
    rgb = _photograph(random, light[..., None], np.zeros((side, side), bool), on_black=random.random() < 0.15)
    if random.random() < 0.25:  # A small picture on a plain mount, which is no organism either.
        rgb = view.resize(rgb, view.scaled((side, side * random.uniform(1, 1.5)), random.uniform(0.1, 0.4)))
        mount = np.median(rgb) + random.normal(0, 8)
        rgb = np.pad(
            rgb, [((side - each) // 2,) * 2 for each in rgb.shape[:2]] + [(0, 0)], constant_values=mount.clip(0, 255)
        )
    return view.resize(rgb, shape)[:height, :width], np.zeros((height, width), np.int32)
