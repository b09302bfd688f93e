"""The shapes of synthetic microbes, and how they lie together. A body is a row of discs: [discs, (y, x, radius)]."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

Random = np.random.Generator
Body = np.ndarray

_GROWTH_STEPS, _PUSHED_DISCS = 36, 5


class Kind(NamedTuple):
    share: float
    radii: tuple[float, float]  # Pixels.
    grow: Callable[[Random, int, float], Iterator[Body]]  # From a frame's side and the typical radius.
    has_organelles: bool = False
    crosses: bool = False
    roughness: float = 1  # How far its outline strays, and how mottled its inside is.
    is_patterned: bool = False
    in_lanes: bool = False  # In a chip, a wall runs along each row of cells.


def rods(random: Random, side: int, radius: float) -> Iterator[Body]:
    slenderness, bend = random.uniform(0.7, 4), random.choice([0.03, 0.1, 0.35], p=[0.55, 0.35, 0.1])

    def half_lengths(count: int) -> np.ndarray:
        return radius * slenderness * 2 ** random.uniform(-0.7, 0.7, count)

    for count in _group_sizes(random, side, area=radius**2 * (4 * slenderness + np.pi)):
        if count < 8 and random.random() < 0.6:
            yield from _chain(random, side, radius, half_lengths(count), gap=random.uniform(-0.4, 0.1), wobble=0.25)
            continue
        radii, halves = radius * random.uniform(0.92, 1.08, count), half_lengths(count)
        for centre, angle, half, own in zip(*_packed(random, side, radii, halves), halves, radii, strict=True):
            waist = random.uniform(0, 0.2) * (half > 1.3 * radius * slenderness)  # It is about to divide.
            yield _body(centre, angle, half, own, bend=random.normal(0, bend), waist=waist)


def cocci(random: Random, side: int, radius: float) -> Iterator[Body]:
    in_chains = random.random() < 0.35
    for count in _group_sizes(random, side, area=np.pi * radius**2):
        halves = radius * random.uniform(0, 0.25, count)
        if count == 2 or (in_chains and count < 25):
            yield from _chain(random, side, radius, halves, gap=random.uniform(-0.6, -0.1), wobble=0.3)
            continue
        radii = radius * random.uniform(0.85, 1.15, count)
        yield from map(_body, *_packed(random, side, radii, halves), halves, radii, strict=True)


def yeast(random: Random, side: int, radius: float) -> Iterator[Body]:
    oval, spread = random.uniform(0.05, 0.7), random.uniform(0.08, 0.25)
    for count in _group_sizes(random, side, area=4 * radius**2):
        is_bud = (random.random(count) < 0.3) & (np.arange(count) > 0)
        radii = radius * random.lognormal(0, spread, count) * np.where(is_bud, random.uniform(0.3, 0.75, count), 1)
        halves = radii * oval * random.uniform(0.4, 1.4, count)
        for centre, angle, half, own in zip(*_packed(random, side, radii, halves), halves, radii, strict=True):
            yield _body(centre, angle, half + 0.2 * own, own, taper=0.2)


def threads(random: Random, side: int, radius: float) -> Iterator[Body]:
    """Filaments, or spirals as they look from the side."""
    length, wavelength = radius * random.uniform(16, 50), radius * random.uniform(7, 16)
    amplitude = wavelength * random.uniform(0.08, 0.18) * (random.random() < 0.45)
    for _ in range(random.integers(1, 3 + side**2 // round(20 * length * radius))):
        along = np.arange(0, length * random.uniform(0.6, 1.5), radius / 3)
        turning = random.normal(0, 0.5) * np.sin(along / length * random.uniform(1, 6) + random.uniform(0, 7))
        heading = np.exp(1j * (random.uniform(0, 7) + turning))
        line = np.cumsum(heading) * radius / 3 + 1j * heading * amplitude * np.sin(2 * np.pi * along / wavelength)
        line += complex(*random.uniform(0, side, 2)) - line.mean()
        yield np.stack([line.real, line.imag, np.full(len(line), radius * random.uniform(0.9, 1.1))], 1)


def files(random: Random, side: int, radius: float) -> Iterator[Body]:
    """Rods end to end in upright lanes, which are closed at the top."""
    slenderness, pitch = random.uniform(0.6, 3), radius * random.uniform(5, 16)
    top, gap = side * random.uniform(-0.1, 0.3), random.uniform(-0.45, 0.2)
    for column in np.arange(min(pitch, side - radius) * random.random(), side, pitch):
        row, bottom = top, side * random.uniform(0.3, 2)
        while row < min(bottom, side):
            half = radius * slenderness * 2 ** random.uniform(-0.7, 0.7)
            step = half + radius * (1 + gap / 2)
            centre = complex(row + step, column + random.normal(0, 0.1 * radius))
            yield _body(centre, random.normal(0, 0.2 * radius / (half + radius)), half, radius)
            row += 2 * step


def shells(random: Random, side: int, radius: float) -> Iterator[Body]:
    """A few large bodies, from round to spindle-shaped."""
    for _ in range(random.choice([1, 1, 2, 3])):
        half = radius * random.choice([0.2, 0.5, 2.5]) * random.random()
        centre, taper = complex(*random.uniform(0.3, 0.7, 2) * side), min(0.3 * half / radius, 0.6)
        yield _body(centre, random.uniform(0, 7), half, radius / (1 + taper), taper=taper)


def nothing(random: Random, side: int, radius: float) -> Iterator[Body]:
    return iter(())


KINDS = (
    Kind(0.37, (2.2, 11), rods),
    Kind(0.13, (2.6, 12), cocci),
    Kind(0.24, (5.5, 26), yeast, has_organelles=True),
    Kind(0.08, (7, 32), yeast, has_organelles=True, roughness=2.5),
    Kind(0.07, (1.8, 5), threads, crosses=True),
    Kind(0.11, (3, 16), nothing),
)
IN_CHIPS = (
    Kind(0.5, (2.5, 10), files, in_lanes=True),
    Kind(0.3, (2.2, 7), rods),
    Kind(0.1, (5.5, 16), yeast, has_organelles=True),
    Kind(0.1, (3, 10), nothing),
)
SHELLS = (Kind(1, (30, 120), shells, roughness=1.5, is_patterned=True),)


def _group_sizes(random: Random, side: int, area: float) -> list[int]:
    """How many cells lie in each group: many small groups, a few colonies, or one lawn."""
    room, way = min(side**2 / area, 450), random.random()
    if way < 0.4:
        groups = 1 + round(room * random.uniform(0.01, 0.12))
        return random.geometric(random.uniform(0.3, 0.8), groups).tolist()
    if way < 0.88:
        groups = int(random.integers(1, 4))
        return np.ceil((0.5 * room / groups) ** random.uniform(0.3, 1, groups)).astype(int).tolist()
    return [1 + round(room * random.uniform(0.5, 1))]


def _packed(random: Random, side: int, radii: np.ndarray, halves: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Centres, as y + ix, and angles. The cells grow from discs, and push each other aside as a colony's do."""
    count, squeeze = len(radii), random.uniform(0.88, 1.03)
    extent = np.sqrt((radii * (np.pi * radii + 4 * halves)).sum() / np.pi) * random.uniform(0.7, 1.05)
    extent *= min(count / 6, 1)  # A few cells have no neighbours to press them together.
    stretch, turn = random.uniform(1, 1.5), np.exp(1j * random.uniform(0, 7))
    seeds = extent * np.sqrt(random.random(count)) * np.exp(2j * np.pi * random.random(count))
    centres = (seeds.real * stretch + 1j * seeds.imag / stretch) * turn
    angles = random.uniform(0, 7) + random.normal(0, random.uniform(0.3, 2), count)
    owners = np.repeat(np.arange(count), _PUSHED_DISCS)
    for step in range(_GROWTH_STEPS * (count > 1)):
        grown = halves * min(1.5 * step / _GROWTH_STEPS, 1)
        arms = np.outer(grown * np.exp(1j * angles), np.linspace(-1, 1, _PUSHED_DISCS)).ravel()
        discs = centres[owners] + arms
        one, other = KDTree(np.c_[discs.real, discs.imag]).query_pairs(2 * radii.max(), output_type="ndarray").T
        apart = discs[one] - discs[other] + 1e-6
        overlap = (squeeze * (radii[owners[one]] + radii[owners[other]]) - abs(apart)) * (owners[one] != owners[other])
        touching, ends = np.tile(overlap > 0, 2), np.r_[one, other]
        pushes = np.r_[apart, -apart][touching] * np.tile(overlap / abs(apart), 2)[touching]
        ends = ends[touching]
        share = 0.8 / np.bincount(owners[ends], minlength=count).clip(2)
        np.add.at(centres, owners[ends], pushes * share[owners[ends]])
        torques = (arms[ends].conj() * pushes).imag * (share / (grown**2 / 2 + radii**2))[owners[ends]]
        np.add.at(angles, owners[ends], torques)
    return centres + complex(*random.uniform(0.15, 0.85, 2) * side), angles


def _chain(random: Random, side: int, radius: float, halves: np.ndarray, gap: float, wobble: float) -> Iterator[Body]:
    """End to end. `gap` is in radii, and negative where the cells have not quite parted."""
    end, angle = complex(*random.uniform(0, side, 2)), random.uniform(0, 7)
    for half in halves:
        angle += random.normal(0, wobble)
        step = (half + radius * (1 + gap / 2)) * np.exp(1j * angle)
        yield _body(end + step, angle, half, radius * random.uniform(0.95, 1.05))
        end += 2 * step


def _body(
    centre: complex, angle: float, half: float, radius: float, bend: float = 0, waist: float = 0, taper: float = 0
) -> Body:
    along = np.linspace(-1, 1, 3 + 2 * int(2.5 * half / radius))
    line = centre + np.exp(1j * angle) * half * (along + 1j * bend * (along**2 - 0.4))
    radii = radius * (1 - taper * along**2) * (1 - waist * np.exp(-np.square(along * half / radius * 2)))
    return np.stack([line.real, line.imag, radii], 1)
