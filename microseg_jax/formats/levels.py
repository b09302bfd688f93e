"""Measures a picture's brightness and noise. Each measure follows a gain or an offset, and ignores specks."""

import dataclasses

import numpy as np
from numpy.polynomial import polynomial

# A level is the mean of a stretch of the histogram's tail, so that it moves smoothly as objects come and go.
# The stretch ends at twice the share of the largest speck.
_TAIL = (0.002, 0.01)
_SAMPLED_PIXELS = 1 << 16
_PATCHES, _PATCH_SIDE = 256, 12
_NOISE_LAG = 2  # Demosaicing and compression make next neighbours agree.
_SHADING_DEGREE, _SHADING_PIXELS = 4, 4096
_BAND_PIXELS = 1 << 18


@dataclasses.dataclass(frozen=True)
class Levels:
    low: float
    median: float
    high: float
    noise: float  # A standard deviation.
    detail: float  # What is left of `span` without the smooth shading.

    @property
    def span(self) -> float:
        return self.high - self.low


def measure(pixels: np.ndarray) -> Levels:
    """The levels of [H,W,C], from a sample of fixed size. NaN and infinity are left out."""
    height, width = pixels.shape[:2]
    count = min(height * width, _SAMPLED_PIXELS)
    rows, columns = np.divmod(np.random.default_rng(0).choice(height * width, count, replace=False), width)
    sample = pixels[rows, columns].astype(np.float64)
    finite = np.isfinite(sample).all(axis=1)
    if not finite.any():
        return Levels(0, 0, 0, 0, 0)
    sample, rows, columns = sample[finite], rows[finite], columns[finite]
    ordered = np.sort(sample, axis=None)
    low, high = _tails(ordered)
    few = slice(_SHADING_PIXELS)
    detail = _detail(sample[few].clip(low, high) - low, rows[few] / height, columns[few] / width)
    return Levels(low, float(ordered[len(ordered) // 2]), high, _noise(pixels, ordered), detail)


def extremes(pixels: np.ndarray) -> tuple[float, float]:
    """The least and the greatest value of the whole picture, leaving out lone dead or hot pixels."""
    first, second = (pixels[1:, 1:], pixels[:-1, :-1]) if min(pixels.shape[:2]) > 1 else (pixels, pixels)
    least, greatest = np.inf, -np.inf
    for band in bands(first):
        upper, lower = np.maximum(first[band], second[band]), np.minimum(first[band], second[band])
        if pixels.dtype.kind == "f":
            upper, lower = upper[np.isfinite(upper)], lower[np.isfinite(lower)]
        if upper.size and lower.size:
            least, greatest = min(least, float(upper.min())), max(greatest, float(lower.max()))
    return (min(least, greatest), max(least, greatest)) if np.isfinite(least) else (0.0, 0.0)


def bands(pixels: np.ndarray) -> list[slice]:
    """Runs of rows, small enough that a float copy of one stays in the processor's cache."""
    rows = max(1, _BAND_PIXELS // pixels.shape[1])
    return [slice(top, top + rows) for top in range(0, len(pixels), rows)]


def _tails(ordered: np.ndarray) -> tuple[float, float]:
    start, stop = (int(share * len(ordered)) for share in _TAIL)
    # Means are taken from a value of the picture, so that a flat picture has a span of exactly 0.
    base = ordered[len(ordered) // 2]
    low, high = (base + (side[start : stop + 1] - base).mean() for side in (ordered, ordered[::-1]))
    return float(low), float(high)


def _detail(values: np.ndarray, y: np.ndarray, x: np.ndarray) -> float:
    terms = polynomial.polyvander2d(2 * y - 1, 2 * x - 1, [_SHADING_DEGREE] * 2)
    # Not `@`: on a busy machine, waking its threads takes longer than these small products.
    weights = np.linalg.lstsq(np.einsum("ni,nj->ij", terms, terms), np.einsum("ni,nc->ic", terms, values))[0]
    low, high = _tails(np.sort(values - np.einsum("ni,ic->nc", terms, weights), axis=None))
    return high - low


def _noise(pixels: np.ndarray, ordered: np.ndarray) -> float:
    """The roughness of the smoother patches, which show background in all but the most crowded pictures."""
    if min(pixels.shape[:2]) < _PATCH_SIDE:
        return 0.0
    windows = np.lib.stride_tricks.sliding_window_view(pixels, (_PATCH_SIDE, _PATCH_SIDE), axis=(0, 1))
    rows, columns = np.random.default_rng(0).integers(windows.shape[:2], size=(_PATCHES, 2)).T
    patches = windows[rows, columns].astype(np.float64)  # [N,C,S,S]
    patches = patches[np.isfinite(patches).all(axis=(1, 2, 3))]
    if not len(patches):
        return 0.0
    down = patches[..., _NOISE_LAG:, :] - patches[..., :-_NOISE_LAG, :]
    across = down[..., _NOISE_LAG:] - down[..., :-_NOISE_LAG]  # Slopes cancel, and noise doubles.
    deviations = np.abs(across).mean(axis=(2, 3)) * np.sqrt(np.pi / 2) / 2
    return max(float(np.quantile(deviations, 0.25, axis=0).max()), _rounding_noise(patches, ordered))


def _rounding_noise(patches: np.ndarray, ordered: np.ndarray) -> float:
    """Half a count, where lone pixels flicker by one count. Most patches of so quiet a picture may be flat."""
    steps = np.diff(ordered)
    if not steps.any():
        return 0.0
    count = steps[steps > 0].min()
    neighbours = [patches[..., :-2, 1:-1], patches[..., 2:, 1:-1], patches[..., 1:-1, :-2], patches[..., 1:-1, 2:]]
    rise = (patches[..., 1:-1, 1:-1] - np.stack(neighbours)) / count
    flickers = (np.abs(np.abs(rise.mean(axis=0)) - 1) < 0.01) & (np.ptp(rise, axis=0) == 0)
    return float(count / 2) if flickers.any() else 0.0
