"""How each kind of microscope shows a synthetic specimen. Each function gives the light, [H,W] or [H,W,3]."""

import numpy as np
from microseg_jax.tfds_builders.cultures import Random
from microseg_jax.tfds_builders.specimen import Specimen
from scipy import ndimage


def phase_contrast(random: Random, cells: Specimen, relief: np.ndarray) -> np.ndarray:
    """Dark bodies in a bright halo, which is brightest between neighbours. `relief` is that of walls and dirt."""
    delay = (cells.thickness ** random.uniform(0.35, 1) * (1 + cells.contents)) * cells.vigour**0.5 + relief
    near, far = (blur(delay, cells.radius * random.uniform(*reach)) for reach in ((0.25, 1), (1.5, 4)))
    share = random.uniform(0.3, 1)
    surround = random.uniform(0.55, 1.05) * (share * near + (1 - share) * far)
    shift = surround - delay
    light = shift + random.uniform(0, 1.8) * shift.clip(0)
    if cells.radius > 5 and random.random() < 0.5:  # A thick cell's rim shines.
        light += random.uniform(0.1, 0.7) * cells.wall * (cells.thickness < 0.55)
    return np.exp(random.uniform(0.25, 1.1) * light * random.choice([1, -1], p=[0.92, 0.08]))


def bright_field(random: Random, cells: Specimen, relief: np.ndarray) -> np.ndarray:
    """Unstained cells show by refraction: as rings whose sign follows the focus."""
    delay = cells.thickness * (1 + cells.contents) + relief
    reach = max(0.7, cells.radius * random.uniform(0.07, 0.3))
    rings = blur(delay, reach) - blur(delay, 1.8 * reach)
    rings /= max(np.abs(rings).max(), 0.1)
    focus = random.choice([1, -1], p=[0.55, 0.45]) * random.uniform(0.15, 0.6)
    absorbed = random.uniform(0, 0.2) * delay + random.uniform(0, 0.3) * cells.wall
    return np.exp(focus * rings * cells.vigour**0.5 - absorbed)


def stained(random: Random, cells: Specimen, relief: np.ndarray) -> np.ndarray:
    density = cells.thickness ** random.uniform(0.3, 1) * (1 + cells.contents) * cells.vigour
    density += random.uniform(0, 0.4) * cells.wall + 0.3 * np.abs(relief)
    gram, algae = (0.6, 1.3, 0.45), (0.7, 0.4, 1.3)
    dye = np.array((gram, gram, algae, (1, 1, 1))[random.integers(4)]) * random.uniform(0.5, 1.4, 3)
    return np.exp(-random.uniform(0.4, 1.4) * density[..., None] * dye.astype(np.float32))


def interference(random: Random, cells: Specimen, relief: np.ndarray) -> np.ndarray:
    """Differential interference contrast: a relief that is lit from one side."""
    delay, angle = blur(cells.thickness * (1 + cells.contents) + relief, 0.7), random.uniform(0, 7)
    down, across = np.gradient(delay)
    slope = (np.cos(angle) * down + np.sin(angle) * across) * cells.radius**0.6
    return np.exp(random.uniform(0.15, 0.6) * np.tanh(slope) - random.uniform(0, 0.12) * (cells.wall + delay))


def dark_field(random: Random, cells: Specimen, relief: np.ndarray) -> np.ndarray:
    edges = cells.wall + np.hypot(*np.gradient(2 * cells.contents + relief)) * 2
    return _glowing(random, (edges + random.uniform(0.05, 0.6) * cells.thickness) * cells.vigour, cells.radius)


def fluorescence(random: Random, cells: Specimen, relief: np.ndarray) -> np.ndarray:
    """The cytoplasm is stained, or the membrane."""
    light = cells.thickness ** random.uniform(0.6, 1.6) * (1 + 1.5 * cells.contents).clip(0.1)
    if random.random() < 0.3:
        light = random.uniform(0.15, 0.7) * light + cells.wall
    return _glowing(random, light * cells.vigour ** random.uniform(1, 1.7), cells.radius)


def electrons(random: Random, cells: Specimen, relief: np.ndarray) -> np.ndarray:
    """A scanning electron microscope shows surfaces, and the steep ones brightest."""
    steepness = (1 - cells.thickness.clip(max=1)) * random.uniform(0, 1) + random.uniform(0, 0.5) * cells.wall
    surface = (cells.instances > 0) * (0.6 + steepness) * (1 + cells.contents)
    return random.uniform(0.02, 0.3) + surface + 0.3 * np.abs(relief)


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    return ndimage.gaussian_filter(image, sigma, truncate=3, axes=(0, 1))


def _glowing(random: Random, light: np.ndarray, radius: float) -> np.ndarray:
    haze = random.uniform(0, 0.8) * blur(light, radius * random.uniform(0.7, 2.5))
    return random.uniform(0.03, 0.35) + light + haze


SHARES = {
    phase_contrast: 0.38,
    bright_field: 0.2,
    stained: 0.1,
    interference: 0.07,
    dark_field: 0.06,
    fluorescence: 0.19,
}
SHARES_OF_SHELLS = {
    electrons: 0.4,
    bright_field: 0.15,
    stained: 0.2,
    interference: 0.1,
    phase_contrast: 0.1,
    dark_field: 0.05,
}
ON_BLACK = (dark_field, fluorescence, electrons)
