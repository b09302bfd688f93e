"""How well each object is likely to match the truth, judged by how firmly the network drew it.

scripts/fit_confidence.py fits the weights, on the bundled model's validation images.
"""

import numpy as np
from scipy import special

from microseg_jax.annotation import Annotation
from microseg_jax.formats import view
from microseg_jax.inference.scales import Size
from microseg_jax.tasks import objects, sized
from microseg_jax.tasks.base import Maps

WEIGHTS = {
    "one": 0.24,
    "wavering": -0.83,
    "hesitation": -1.64,
    "misfit": -0.5,
    "slightness": -0.83,
    "raggedness": -0.23,
    "contact": -0.79,
    "halo": -1.74,
}

_STRIDE = 2  # Of the network's pixels.
_STEPS_AN_OCTAVE = 16
_LEAST_WAVERING = 0.005
_RIM_OF_A_DISC = 4.5  # Over the root of its area, along the edges of pixels.


class Evidence:
    """What is kept of a scan's maps as their bands pass: three bytes for every fourth pixel."""

    def __init__(self) -> None:
        self._bands: list[np.ndarray] = []
        self._rows = 0

    def add(self, band: Maps) -> None:
        kept = {name: maps[self._rows % _STRIDE :: _STRIDE, ::_STRIDE] for name, maps in band.items()}
        self._rows += len(band["logits"])
        hesitation = 4 * np.einsum("yxc,yxc->yx", kept["affinities"], 1 - kept["affinities"]) / len(objects.OFFSETS)
        shares = 255 * np.dstack([kept["logits"], hesitation])
        steps = _STEPS_AN_OCTAVE * sized.octaves_in(kept["sizes"])
        self._bands.append(np.dstack([shares, steps]).round().clip(0, 255).astype(np.uint8))

    def signs(self, found: Annotation, size: Size) -> dict[str, np.ndarray]:
        """For each of `WEIGHTS`, a value for each object."""
        kept = np.concatenate(self._bands)
        labels = view.resize_nearest(found.instances, kept.shape[:2])
        inside = labels > 0
        owners = labels[inside] - 1
        counts = np.bincount(owners, minlength=found.count).clip(1)
        means = [np.bincount(owners, values, found.count) / counts for values in kept[inside].T]
        probability, hesitation, steps = means
        rim, contact, halo = _rims(labels, kept[..., 0], found.count)
        diameters, zoom = found.diameters(), self._rows / len(found.instances)
        return {
            "one": np.ones(found.count),
            "wavering": np.log(1 - probability / 255 + _LEAST_WAVERING),
            "hesitation": hesitation / 255,
            # A piece is smaller than the network takes its object to be, and a clump is larger.
            "misfit": np.abs(np.log2(zoom * diameters) - steps / _STEPS_AN_OCTAVE).clip(max=2),
            "slightness": np.log2(size.diameter / diameters).clip(0, 4),
            "raggedness": np.log(rim / np.sqrt(counts) / _RIM_OF_A_DISC).clip(0),
            "contact": contact / rim,
            "halo": halo / 255 / rim,
        }


def _rims(labels: np.ndarray, probability: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    """For each object: its outline's length, how much of it touches others, and the probability beyond the rest."""
    rim, contact, halo = np.ones(count), np.zeros(count), np.zeros(count)
    for pair in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        for inner, outer in (pair, pair[::-1]):
            ends = (labels[inner] > 0) & (labels[inner] != labels[outer])
            owners, touches = labels[inner][ends] - 1, labels[outer][ends] > 0
            rim += np.bincount(owners, minlength=count)
            contact += np.bincount(owners, touches, count)
            halo += np.bincount(owners, probability[outer][ends] * ~touches, count)
    return rim, contact, halo


def of(signs: dict[str, np.ndarray]) -> np.ndarray:
    """For each object, from 0 to 1: the IoU that it can be expected to have with a true one."""
    return special.expit(sum(weight * signs[name] for name, weight in WEIGHTS.items()))


def doubt(kept: np.ndarray, dropped: np.ndarray) -> float:
    """An image's expected error, from its objects' confidences. Each dropped one may have been a true one."""
    missed = float(dropped.sum())
    return 1 - float(kept.sum()) / (len(kept) + missed) if len(kept) else missed / (1 + missed)
