"""The patterns on a synthetic shell, which a network must not take for a colony."""

import numpy as np
from microseg_jax.tfds_builders.cultures import Random
from scipy.spatial import KDTree


def density(random: Random, places: np.ndarray, radius: float) -> np.ndarray:
    """[H,W]: how much denser than usual the shell is at `places`. It has pits or a mesh, and perhaps plates."""
    pitch = max(radius * 2 ** random.uniform(-4.3, -2.2), 6)
    stretch = random.choice([1, 1, 1, random.uniform(1, 5)])  # Stretched pits are a diatom's stripes.
    nearest, second = _distances(random, places, pitch, stretch, disorder=random.uniform(0.02, 0.25))
    if random.random() < 0.55:
        hollows = (pitch * random.uniform(0.15, 0.4) - nearest + 0.5).clip(0, 1)
    else:
        hollows = (second - nearest - pitch * random.uniform(0.1, 0.35) + 0.5).clip(0, 1)
    pattern = hollows * random.uniform(0.3, 0.9) * random.choice([-1, 1], p=[0.75, 0.25])
    if random.random() < 0.5:
        nearest, second = _distances(random, places, radius * random.uniform(0.5, 1.1), 1, disorder=0.25)
        seams = (radius * random.uniform(0.04, 0.14) - (second - nearest)).clip(0, 1)
        pattern += seams * (random.uniform(-0.7, 0.7) - pattern)
    return pattern


def _distances(random: Random, places: np.ndarray, pitch: float, stretch: float, disorder: float) -> np.ndarray:
    """[2,H,W]: to the nearest point of a hexagonal lattice, and to the next."""
    turned = (places[0] + 1j * places[1]) * np.exp(1j * random.uniform(0, 7))
    reach = np.abs(turned).max() / pitch
    rows, columns = np.mgrid[-1.2 * reach : 1.2 * reach, -reach:reach]
    lattice = np.dstack([rows * np.sqrt(0.75), columns + rows % 2 / 2]).reshape(-1, 2)
    points = pitch * (lattice + random.normal(0, disorder, lattice.shape))
    distances, _ = KDTree(points).query(np.dstack([turned.real / stretch, turned.imag]), k=2)
    return np.moveaxis(distances, -1, 0)
