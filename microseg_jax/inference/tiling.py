"""Runs a network over a frame in overlapping tiles, and blends them without seams."""

import itertools
from collections.abc import Iterator

import numpy as np

from microseg_jax.formats.view import tile_starts
from microseg_jax.inference.backend import Backend
from microseg_jax.tasks.base import Maps

_MARGIN = 8  # Pixels of `inhabited`: an object's thin tips may reach beyond what it shows.


def bands(backend: Backend, frame: np.ndarray, size: int, inhabited: np.ndarray | None = None) -> Iterator[Maps]:
    """The frame's maps from the top down, a row of tiles at a time, so that many channels never fill memory.

    `inhabited` is a mask at half the size. Tiles that it does not touch are left out, and their maps are zero.
    """
    rows, columns = (_weights(length, size) for length in frame.shape[:2])
    wanted = [(y, x) for y in rows for x in columns if inhabited is None or _touches(inhabited, y, x, size)]
    wanted = wanted or [(0, 0)]  # One tile shows which maps there are.
    tiles = backend(frame[y : y + size, x : x + size] for y, x in wanted)
    first = next(tiles)
    if len(rows) == len(columns) == 1:
        yield first
        return
    tiles, corners = itertools.chain([first], tiles), set(wanted)
    unfinished: Maps = {}
    for top, next_top in itertools.pairwise([*rows, len(frame)]):
        blended = {head: np.zeros((size, frame.shape[1], x.shape[-1]), np.float32) for head, x in first.items()}
        for left in (left for left in columns if (top, left) in corners):
            weights = (rows[top][:, None] * columns[left])[..., None]
            for head, tile in next(tiles).items():
                blended[head][:, left : left + size] += tile * weights
        for head, overlap in unfinished.items():
            blended[head][: len(overlap)] += overlap
        unfinished = {head: maps[next_top - top :] for head, maps in blended.items()}
        yield {head: maps[: next_top - top] for head, maps in blended.items()}


def _touches(inhabited: np.ndarray, top: int, left: int, size: int) -> bool:
    rows, columns = (slice(max(start // 2 - _MARGIN, 0), (start + size) // 2 + _MARGIN) for start in (top, left))
    return bool(inhabited[rows, columns].any())


def _starts(length: int, size: int) -> list[int]:
    return tile_starts(length, size, overlap=size // 4)


def _weights(length: int, size: int) -> dict[int, np.ndarray]:
    """Each tile's start and its weights along one axis, which fade toward its ends and sum to 1 at every pixel."""
    window = np.sin(np.pi * (np.arange(size, dtype=np.float32) + 0.5) / size) ** 2
    starts, total = _starts(length, size), np.zeros(length, np.float32)
    for start in starts:
        total[start : start + size] += window
    return {start: window / total[start : start + size] for start in starts}
