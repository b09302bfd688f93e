"""Runs a network over a frame in overlapping tiles, and blends them without seams."""

import itertools
from collections.abc import Callable

import numpy as np

from microseg_jax.formats.view import tile_starts


def blend(predict: Callable[[np.ndarray], np.ndarray], frame: np.ndarray, size: int, batch_size: int) -> np.ndarray:
    """`predict` turns tiles [batch_size,size,size,3] into maps [batch_size,size,size]. Returns the frame's, [H,W]."""
    rows, columns = (_weights(length, size) for length in frame.shape[:2])
    corners = list(itertools.product(rows, columns))
    blended = np.zeros(frame.shape[:2], np.float32)

    def launch(first: int) -> np.ndarray:
        # Repeating tiles fills the last batch, so that one compiled shape serves every frame.
        batch = (corners[index % len(corners)] for index in range(first, first + batch_size))
        return predict(np.stack([frame[y : y + size, x : x + size] for y, x in batch]))

    running = launch(0)
    for first in range(0, len(corners), batch_size):
        tiles = running
        if first + batch_size < len(corners):
            running = launch(first + batch_size)  # The device works on while the host blends.
        for (y, x), tile in zip(corners[first : first + batch_size], np.asarray(tiles), strict=False):
            blended[y : y + size, x : x + size] += tile * rows[y][:, None] * columns[x]
    return blended


def _weights(length: int, size: int) -> dict[int, np.ndarray]:
    """Each tile's start and its weights along one axis, which fade toward its ends and sum to 1 at every pixel."""
    window = np.sin(np.pi * (np.arange(size, dtype=np.float32) + 0.5) / size) ** 2
    starts, total = tile_starts(length, size, overlap=size // 4), np.zeros(length, np.float32)
    for start in starts:
        total[start : start + size] += window
    return {start: window / total[start : start + size] for start in starts}
