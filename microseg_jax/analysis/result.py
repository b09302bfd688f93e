"""What was found in one image."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from microseg_jax.analysis import measurements
from microseg_jax.annotation import Annotation


def uncertainty_of(probability: np.ndarray) -> np.ndarray:
    """1 - |2p - 1|. It finds the wrong pixels better than the map that UR-Net makes for its second pass."""
    doubt = 1 - probability  # In place from here, since a frame may be huge.
    return np.multiply(np.minimum(probability, doubt, out=doubt), 2, out=doubt)


@dataclasses.dataclass(frozen=True)
class Result:
    """The objects of one image. Maps are [H,W], the input's size."""

    annotation: Annotation
    probability: np.ndarray  # That a pixel belongs to any object.
    pixel_size: float | None = None  # Micrometres.
    class_names: Sequence[str] = ()  # What `annotation.classes` counts in.
    class_confidence: np.ndarray | None = None  # [objects]: the probability of each one's class.

    @property
    def labels(self) -> np.ndarray:
        """0, or the number of the object. Objects may touch, and one may lie in pieces where another crosses it."""
        return self.annotation.instances

    @property
    def mask(self) -> np.ndarray:
        return self.annotation.mask

    @functools.cached_property
    def uncertainty(self) -> np.ndarray:
        return uncertainty_of(self.probability)

    @functools.cached_property
    def objects(self) -> list[measurements.Measurement]:
        """One measurement for each object, in the order of their numbers."""
        return measurements.measure(self.labels, self.probability, self.pixel_size)
