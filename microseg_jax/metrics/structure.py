"""The measures of salient-object detection that TVNet reports, for an 8-bit map against a boolean mask.

All but the weighted F-measure come from one histogram of the map's levels, by quadrant and by label.
"""

import dataclasses

import numpy as np
from scipy import ndimage

_EPSILON = np.finfo(float).eps
_REACH = 64  # Pixels. Farther from an object, the weighted F-measure's penalty is within 1e-4 of its limit.


@dataclasses.dataclass(frozen=True)
class Structure:
    s_measure: float
    f_weighted: float
    mae: float
    f_mean: float
    mdice: float
    miou: float
    e_curve: np.ndarray  # At each of 256 thresholds: the maximum is taken after the mean over images.


def measure(levels: np.ndarray, truth: np.ndarray) -> Structure:
    quadrants = _histograms(levels, truth)
    counts = quadrants.sum(0)
    values = np.arange(256) / 255
    low, high = values[np.flatnonzero(counts.sum(0))[[0, -1]]]
    values = np.clip((values - low) / (high - low), 0, 1) if high > low else values

    bins = (values * 255).astype(np.uint8)
    extra, hits = (np.bincount(bins, weights, minlength=256)[::-1].cumsum() for weights in counts)
    true = hits[-1]
    background_error, foreground_error = counts[0] @ values, counts[1] @ (1 - values)
    return Structure(
        s_measure=_s_measure(quadrants, values),
        f_weighted=_weighted_f(levels, truth, values, background_error) if true else 0.0,
        mae=float((background_error + foreground_error) / truth.size),
        f_mean=float(np.mean(1.3 * hits / (0.3 * true + hits + extra + _EPSILON))),
        mdice=float(np.mean(2 * hits / (true + hits + extra + _EPSILON))),
        miou=float(np.mean(hits / (true + extra + _EPSILON))),
        e_curve=_e_curve(hits, extra),
    )


def _histograms(levels: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """[quadrant, background or foreground, level]; the quadrants meet at the foreground's centroid."""
    marked = np.unravel_index(np.flatnonzero(truth), truth.shape)
    row, column = (round(axis.mean()) + 1 if len(axis) else 0 for axis in marked)
    counts = []
    for rows in (slice(row), slice(row, None)):
        for columns in (slice(column), slice(column, None)):
            part = levels[rows, columns]
            inside = np.bincount(part[truth[rows, columns]], minlength=256)
            counts.append([np.bincount(part.ravel(), minlength=256) - inside, inside])
    return np.array(counts, float)


def _moments(counts: np.ndarray, values: np.ndarray) -> tuple[float, float]:
    """The mean and the sample variance."""
    total = counts.sum()
    mean = (counts / total) @ values
    return mean, counts @ (values - mean) ** 2 / max(total - 1, 1)


def _s_measure(quadrants: np.ndarray, values: np.ndarray) -> float:
    """Fan et al., 2017: half how evenly each label is predicted, half the quadrants' structural similarity."""
    counts = quadrants.sum(0)
    shares, agreement = counts.sum(1) / counts.sum(), (1 - values, values)
    if not shares.all():
        label = shares.argmax()
        return float(_moments(counts[label], agreement[label])[0])
    evenness = 0.0
    for label in (0, 1):
        mean, variance = _moments(counts[label], agreement[label])
        evenness += shares[label] * 2 * mean / (mean**2 + 1 + variance**0.5)
    similarity = sum(part.sum() * _similarity(part, values) for part in quadrants if part.any()) / counts.sum()
    return float(max((evenness + similarity) / 2, 0))


def _similarity(counts: np.ndarray, values: np.ndarray) -> float:
    labels = np.array([0.0, 1.0])
    (x, x_variance), (y, y_variance) = _moments(counts.sum(0), values), _moments(counts.sum(1), labels)
    covariance = (labels - y) @ counts @ (values - x) / max(counts.sum() - 1, 1)
    spread = (x**2 + y**2) * (x_variance + y_variance)
    return 4 * x * y * covariance / spread if spread else 1.0


def _e_curve(hits: np.ndarray, extra: np.ndarray) -> np.ndarray:
    """Fan et al., 2018: how well the two masks align once each has its mean taken off."""
    true, false, found = hits[-1], extra[-1], hits + extra
    size = true + false
    if not true or not false:
        total = found if true else size - found
    else:
        total = np.zeros(256)
        for predicted, label, pixels in ((1, 1, hits), (1, 0, extra), (0, 1, true - hits), (0, 0, false - extra)):
            a, b = predicted - found / size, label - true / size
            total += pixels * (1 + 2 * a * b / (a**2 + b**2)) ** 2 / 4
    return total / max(size - 1, 1)  # The published code divides by one pixel fewer.


def _weighted_f(levels: np.ndarray, truth: np.ndarray, values: np.ndarray, background_error: float) -> float:
    """Margolin et al., 2014: misses are forgiven beside hits, and false alarms cost up to double far from objects.

    Only the surroundings of objects need the distance transform.
    """
    cells = truth
    for axis in (0, 1):
        cells = np.logical_or.reduceat(cells, np.arange(0, truth.shape[axis], _REACH), axis)
    areas, _ = ndimage.label(ndimage.maximum_filter(cells, 3))
    missed, false_alarms = 0.0, 2 * background_error
    for number, box in enumerate(ndimage.find_objects(areas), start=1):
        window = tuple(slice(side.start * _REACH, side.stop * _REACH) for side in box)
        height, width = truth[window].shape
        near = (areas[box] == number).repeat(_REACH, 0).repeat(_REACH, 1)[:height, :width]
        inside = truth[window] & near
        error = np.abs(values[levels[window]] - inside)
        distance, nearest = ndimage.distance_transform_edt(~inside, return_indices=True)
        smoothed = ndimage.gaussian_filter(error[tuple(nearest)], 5, radius=3, mode="constant")
        missed += np.minimum(error, smoothed)[inside].sum()
        false_alarms -= (error * np.exp2(-distance / 5))[near & ~inside].sum()
    hits = np.count_nonzero(truth) - missed
    return float(2 * hits / (2 * hits + false_alarms + missed))
