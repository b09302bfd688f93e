"""Finds the empty parts of a large frame by a glance at half the scale, so that the scan can pass over them."""

import numpy as np

from microseg_jax.formats.view import View, tile_windows
from microseg_jax.inference.backend import Backend

_LEAST_TILES = 12  # Of the glance. A smaller frame is quickly scanned whole.
_FAINT = 0.01  # A probability. Objects that a scan finds show far more clearly than this.
_SAMPLE, _CROWDED = 4, 0.8  # If so many tiles are that full, the glance would cost more than it saves.


def inhabited(backend: Backend, rgb: np.ndarray, view: View) -> np.ndarray | None:
    """A mask at half of the view's scale, which is False where there is surely no object. None means anywhere."""
    half = View(view.size, True, view.scale / 2)
    shape = half.shape(*rgb.shape[:2])
    windows = tile_windows(shape, view.size)
    if len(windows) < _LEAST_TILES or min(shape) < view.size:
        return None
    frame, seen = half(rgb), np.zeros(shape, bool)
    np.random.default_rng(0).shuffle(windows)

    def look(chosen: list[tuple[slice, ...]]) -> None:
        for window, maps in zip(chosen, backend(frame[window] for window in chosen), strict=True):
            seen[window] |= maps["logits"][..., 0] > _FAINT

    look(windows[:_SAMPLE])
    # Each quarter of these tiles is as large as a tile of the scan.
    quarters = [seen[window].reshape(2, view.size // 2, 2, -1).any((1, 3)) for window in windows[:_SAMPLE]]
    if np.mean(quarters) > _CROWDED:
        return None
    look(windows[_SAMPLE:])
    return seen
