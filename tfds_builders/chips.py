"""The microfluidic chip that synthetic cells may grow in. None of it is an object."""

import numpy as np
from microseg_jax.tfds_builders.contrast import blur
from microseg_jax.tfds_builders.cultures import Random
from microseg_jax.tfds_builders.specimen import Specimen, noise
from scipy import ndimage


def lanes(random: Random, cells: Specimen) -> np.ndarray:
    """The optical thickness of the channels around upright files of cells, and of empty ones between them."""
    occupied = cells.instances > 0
    columns = ndimage.maximum_filter1d(occupied.any(0), 1 + 2 * round(cells.radius * random.uniform(0, 0.7)))
    empty = np.roll(columns, random.integers(len(columns)))
    if not (empty & ndimage.maximum_filter1d(columns, round(2 * cells.radius))).any():
        columns |= empty
    rows = np.arange(len(occupied)) >= occupied.any(1).argmax() - cells.radius * random.uniform(0, 2)
    return blur(np.outer(rows, columns).astype(np.float32), 0.8) * random.uniform(-0.9, 0.4)


def blocks(random: Random, cells: Specimen) -> np.ndarray:
    """The optical thickness of a row of pillars or walls, where no cell lies."""
    side = len(cells.instances)
    pitch = cells.radius * random.uniform(5, 30)
    columns = (np.arange(side) / pitch + random.random()) % 1 < random.uniform(0.2, 0.6)
    rows = np.abs(np.arange(side) - random.uniform(0, side)) < pitch * random.uniform(0.1, 0.8)
    parts, _ = ndimage.label(np.outer(rows, columns))
    stands = (parts > 0) & ~np.isin(parts, parts[cells.instances > 0])
    return blur(stands.astype(np.float32), 0.8) * random.uniform(-1.2, 1.2)


def smudges(random: Random, side: int) -> np.ndarray:
    """The share of the light that passes flaws far from the focus: wide blots with rippled rims."""
    places = np.mgrid[:side, :side] + [side * 0.02 * noise(random, (side, side), side / 4) for _ in range(2)]
    passing = np.ones((side, side), np.float32)
    for _ in range(random.integers(4)):
        apart = (places - random.uniform(0, side, (2, 1, 1))) * random.uniform(0.6, 1.5, (2, 1, 1))
        away = np.hypot(*apart) / (side * random.uniform(0.04, 0.25))
        ripples = np.cos(random.uniform(0, 7) * away + random.uniform(-1, 1))
        passing *= 1 - random.uniform(0.05, 0.35) * ripples * np.exp(-(away**2))
    return passing
