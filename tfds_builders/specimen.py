"""Lays synthetic bodies on a slide: whose pixel each is, and how thick the cell is there."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from microseg_jax.tfds_builders import patterns
from microseg_jax.tfds_builders.cultures import Body, Kind, Random
from PIL import Image
from scipy import ndimage

_MOST_COVERED = 0.3  # A body that would lie on others by more is left out.


class Specimen(NamedTuple):
    """All but `radius` are [H,W]."""

    radius: float  # Of the typical cell, in pixels.
    instances: np.ndarray
    thickness: np.ndarray  # 1 along the middle of a typical cell, and 0 outside.
    wall: np.ndarray  # 1 on a cell's outline.
    contents: np.ndarray  # How much denser than usual the inside is: granules are positive, and vacuoles negative.
    vigour: np.ndarray  # Around 1: how strongly each cell shows.


def noise(random: Random, shape: tuple[int, ...], grain: float) -> np.ndarray:
    """float32 with unit deviation, which varies over about `grain` pixels."""
    coarse = random.standard_normal([int(side / max(grain, 1)) + 2 for side in shape], np.float32)
    smooth = np.asarray(Image.fromarray(coarse).resize((shape[1], shape[0]), Image.Resampling.BICUBIC))
    return smooth / smooth.std()


def lay(random: Random, kind: Kind, side: int, radius: float) -> Specimen:
    shape = side, side
    warp = np.stack([noise(random, shape, 2.5 * radius) for _ in range(2)])
    warp *= kind.roughness * radius * random.uniform(0, 0.09)
    places = np.mgrid[:side, :side] + warp
    instances, depth, radii = _deepest(kind.grow(random, side, radius), places, kind.crosses)
    # Half a pixel of slope smooths the outline.
    cover, inside = (depth + 0.5).clip(0, 1), np.minimum(depth.clip(0), radii)
    thickness = cover * np.sqrt((inside + 0.1) * (2 * radii - inside) / (radii * radius))
    wall = np.exp(-np.square((depth - 0.4) / max(0.7, radius * random.uniform(0.06, 0.16))))
    contents = random.uniform(0, 0.12) * noise(random, shape, radius * random.uniform(0.5, 1.5))
    if kind.has_organelles or random.random() < 0.15:
        contents += kind.roughness * random.uniform(0, 0.15) * noise(random, shape, radius * random.uniform(0.1, 0.3))
        contents += _organelles(random, instances, inside, radii)
    if kind.is_patterned:
        contents += patterns.density(random, places, radius)
    contents = contents.clip(-0.9) * (inside / 2).clip(0, 1)
    vigour = random.lognormal(0, random.uniform(0.03, 0.3), instances.max() + 1)[instances]
    maps = (each.astype(np.float32) for each in (thickness, wall, contents, vigour))
    return Specimen(radius, instances * (depth > 0), *maps)


def _deepest(bodies: Iterable[Body], places: np.ndarray, crosses: bool) -> tuple[np.ndarray, ...]:
    """For each pixel: the body that it lies deepest in, how far from that one's outline, and that one's radius.

    Where two bodies press on each other, the outline runs between them. If they cross, the later lies on top.
    """
    shape = places.shape[1:]
    owners, radii = np.zeros(shape, np.int32), np.ones(shape)
    best, second = np.full(shape, -9.0), np.full(shape, -99.0)
    for number, body in enumerate(bodies, start=1):
        reach = 1.3 * body[:, 2].max() + 3
        low, high = (body[:, :2].min(0) - reach).clip(0).astype(int), (body[:, :2].max(0) + reach).clip(0).astype(int)
        window = np.s_[low[0] : high[0], low[1] : high[1]]
        y, x = places[:, *window].astype(np.float32)
        depth = np.full(y.shape, -99, np.float32)
        for row, column, radius in body.tolist():
            np.maximum(depth, radius - np.sqrt((y - row) ** 2 + (x - column) ** 2), out=depth)
        if not (depth > 0).any() or np.mean(best[window][depth > 0] > 0) > _MOST_COVERED:
            continue
        wins = (depth > best[window]) | (crosses & (depth > 0))
        if not crosses:
            second[window] = np.maximum(second[window], np.minimum(depth, best[window]))
        best[window][wins], owners[window][wins], radii[window][wins] = depth[wins], number, body[:, 2].max()
    return owners, np.where(second > 0, np.minimum(best, (best - second) / 2 + 0.3), best), radii


def _organelles(random: Random, instances: np.ndarray, depth: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """A vacuole in most cells, and a few dense granules."""
    found, vacuole = np.zeros(instances.shape), random.uniform(0.1, 0.55)
    for number, box in enumerate(ndimage.find_objects(instances), start=1):
        if not box:
            continue
        deep = np.argwhere((instances[box] == number) & (depth[box] > 0.45 * radii[box]))
        if not len(deep):
            continue
        rows, columns = np.indices(found[box].shape)
        radius = radii[box][*deep[0]]
        spots = [(random.uniform(0.25, 0.55), -vacuole)] * (random.random() < 0.65)
        spots += [(random.uniform(0.06, 0.16), random.uniform(-0.3, 0.6)) for _ in range(random.integers(4))]
        for size, density in spots:
            row, column = random.choice(deep)
            disc = (size * radius - np.hypot(rows - row, columns - column) + 0.5).clip(0, 1)
            found[box] += density * disc * (instances[box] == number)
    return found
