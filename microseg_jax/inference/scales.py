"""Finds how large an image's objects are, by showing the network a few tiles at each of several scales.

At each pixel the network says how large the object there is. It is believed most where that size suits it.
"""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from microseg_jax.formats import view
from microseg_jax.inference.backend import Backend
from microseg_jax.tasks import sized
from microseg_jax.tasks.base import EVEN_ODDS, Maps

Window = tuple[slice, ...]

_TILES = 3  # At each scale.
_BUSY_TILES = 8  # An ordinary frame has at most so many that are as detailed as those chosen.
_STRIDE = 4  # Pixels of a tile between two that vote.
_NOISE = 3  # Times the median: detail below that is the camera's.
_TRUSTED_OCTAVES = 0.9  # The deviation of trust, around the largest diameter that suits the network.
_OCTAVES = np.arange(0, 15, 1 / 8)  # Of the diameter in the image's pixels: the edges of the bins.
_BLUR_BINS, _APART_BINS = 3, 12
# The share of the first size's votes that another needs; more where its scan would have many pixels.
_SUPPORT, _SUPPORT_OF_COSTLY, _MANY_PIXELS = 0.1, 0.2, 4e6
_MOST_SIZES = 3
_GRAIN = 6  # Pixels. Beside larger objects, what is no wider than this is texture or dirt.


class Size(NamedTuple):
    diameter: float  # In the image's pixels.
    prevails: bool = True  # No other size has more votes.


def find(backend: Backend, rgb: np.ndarray, tile: int) -> list[Size]:
    """The prevailing size, and then any that are far from it. There is none where the network sees nothing."""
    votes, leads = np.zeros(len(_OCTAVES) - 1), np.zeros((1, 1), np.float32)
    for times, shrunk in reversed(list(_halvings(rgb, tile))):
        seen = view.View(tile).padded(shrunk)
        leads = view.resize_nearest(leads, seen[::_STRIDE, ::_STRIDE].shape[:2])
        detail = _detail(seen)
        windows = _most_telling(detail, leads, seen.shape, tile)
        weight = _weight(detail, windows)
        found = backend((seen[window] for window in windows), exact=True)  # Rounding could tip the vote.
        for window, maps in zip(windows, found, strict=True):
            voters = {name: values[::_STRIDE, ::_STRIDE] for name, values in maps.items()}
            votes += weight * _votes(voters, times)
            is_large = sized.diameters_in(voters) > view.LARGEST_DIAMETER
            leads[_strided(window)] = voters["logits"][..., 0] * np.where(is_large, -1, 1)
    return _peaks(ndimage.gaussian_filter1d(votes, _BLUR_BINS, mode="constant"), rgb[..., 0].size)


def _halvings(rgb: np.ndarray, tile: int) -> Iterator[tuple[float, np.ndarray]]:
    """How many times the image has shrunk, and the image, until it just fills one tile."""
    longest = max(rgb.shape[:2])
    yield 1, rgb
    while (side := max(rgb.shape[:2])) > tile:
        height, width = view.scaled(rgb.shape, 0.5 if side >= 2.5 * tile else tile / side)
        rgb = np.asarray(Image.fromarray(rgb).resize((width, height), Image.Resampling.BOX))
        yield longest / max(height, width), rgb


def _detail(rgb: np.ndarray) -> np.ndarray:
    """At each voter."""
    detail = np.abs(ndimage.laplace(rgb[::_STRIDE, ::_STRIDE].sum(-1, dtype=np.float32)))
    return (detail - _NOISE * np.median(detail[::3, ::3])).clip(0)


def _most_telling(detail: np.ndarray, leads: np.ndarray, shape: tuple[int, ...], tile: int) -> list[Window]:
    """The tiles that have much detail, or many `leads`: 1 on a small object, and -1 on one that was seen well."""
    small, unexplained = leads.clip(0), detail * (1 + leads.clip(max=0))
    promise = small / (small.mean() + 1e-3) + unexplained / (unexplained.mean() + 1e-3)
    windows = view.tile_windows(shape, tile)
    chosen = heapq.nlargest(_TILES, windows, key=lambda window: promise[_strided(window)].sum())
    # What seemed large is looked into once more, since it may be a colony.
    inside = min(windows, key=lambda window: leads[_strided(window)].clip(max=0).sum())
    return chosen if inside in chosen or leads.min() > -EVEN_ODDS else [*chosen, inside]


def _weight(detail: np.ndarray, windows: list[Window]) -> float:
    """In a large and busy frame, a few tiles speak for many. Otherwise any coarse pattern would outvote the cells."""
    in_a_tile = np.mean([detail[_strided(window)].sum() for window in windows])
    return max(float(detail.sum() / (in_a_tile + 1)) / _BUSY_TILES, 1)


def _strided(window: Window) -> Window:
    return tuple(slice(span.start // _STRIDE, span.stop // _STRIDE) for span in window)


def _votes(voters: Maps, times: float) -> np.ndarray:
    """An object votes by its diameter. By area, a smudge would outvote many cells; by count, specks would."""
    diameters = sized.diameters_in(voters)
    off = np.log2(diameters / view.LARGEST_DIAMETER)
    if times == 1:  # No finer scale will see small objects better.
        off = off.clip(-1)
    trust = np.exp(-0.5 * np.square(off / _TRUSTED_OCTAVES))
    weights = (voters["logits"][..., 0] - EVEN_ODDS).clip(0) * trust * times / diameters
    return np.histogram(np.log2(diameters * times), _OCTAVES, weights=weights)[0]


def _peaks(votes: np.ndarray, pixels: int) -> list[Size]:
    tops = np.flatnonzero((votes > 0) & (votes == ndimage.maximum_filter1d(votes, _APART_BINS + 1)))
    diameters = np.exp2((_OCTAVES[:-1] + _OCTAVES[1:]) / 2).round(1)
    chosen: list[int] = []
    for top in tops[np.argsort(-votes[tops])]:
        needed = _SUPPORT_OF_COSTLY if pixels * view.zoom_for(diameters[top]) ** 2 > _MANY_PIXELS else _SUPPORT
        if votes[top] >= needed * votes.max() and all(abs(top - other) >= _APART_BINS for other in chosen):
            chosen.append(top)
    sizes = [Size(float(diameters[top]), prevails=bool(top == chosen[0])) for top in chosen[:_MOST_SIZES]]
    return [*sizes[:1], *(size for size in sizes[1:] if size.diameter > _GRAIN)]
