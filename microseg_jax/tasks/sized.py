"""Also tells how large the object at each pixel is, on top of another task. From that, a model finds its own scale."""

import dataclasses
import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from scipy import special

from microseg_jax.tasks.base import EVEN_ODDS, Array, Decoded, Labels, Maps, Task

UNIT = 32  # Pixels. The head's logit is the number of octaves between an object's diameter and this.


@dataclasses.dataclass(frozen=True)
class Sized:
    finder: Task

    @property
    def judged_by(self) -> tuple[str, ...]:
        return self.finder.judged_by

    @property
    def heads(self) -> Mapping[str, int]:
        return {**self.finder.heads, "sizes": 1}

    @property
    def objective(self) -> Mapping[str, Mapping[str, Any]]:
        entry = {"term": "regression", "outputs": ["sizes"], "target": "sizes", "weight": 0.5}
        return {**self.finder.objective, "sizes": entry}

    def targets(self, labels: Labels) -> dict[str, Array]:
        numpy = labels.diameters.__array_namespace__()
        diameters = numpy.where((labels.diameters > 0) & labels.known, labels.diameters, np.nan)
        return self.finder.targets(labels) | {"sizes": numpy.log2(diameters / UNIT)[..., None]}

    def decode(
        self, bands: Iterable[Maps], shape: tuple[int, ...], threshold: float, joining: float = EVEN_ODDS
    ) -> Decoded:
        return self.finder.decode(bands, shape, threshold, joining)

    def mirrored(self, head: str, axes: tuple[int, ...]) -> list[int]:
        return [0] if head == "sizes" else self.finder.mirrored(head, axes)


def octaves_in(sizes: np.ndarray) -> np.ndarray:
    """The head's values [...,1] -> log2 of the diameter in the network's pixels. It means something only on objects."""
    return math.log2(UNIT) + special.logit(sizes[..., 0].clip(1e-4, 1 - 1e-4))


def diameters_in(maps: Maps) -> np.ndarray:
    return np.exp2(octaves_in(maps["sizes"]))
