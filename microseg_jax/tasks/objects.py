"""Tells touching objects apart, by learning for pairs of pixels whether they belong to one object.

Such an affinity is stored midway between its two pixels. Near pairs draw the line between neighbours, and far pairs
follow a long body across another. Affinities are local, so tiles blend them like any other map.
"""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from microseg_jax.annotation import UNSEPARATED, Annotation
from microseg_jax.formats import view
from microseg_jax.tasks import fragments, sized
from microseg_jax.tasks.base import EVEN_ODDS, IGNORED, Array, Decoded, Labels, Maps
from microseg_jax.tasks.masks import Masks, probability_in


class Ring(NamedTuple):
    radius: float  # From the midpoint to either pixel.
    directions: int
    weight: float  # Of each direction in the loss.
    apart: float  # The weight of a pair from two objects, which is rare when the pair is near.


_RINGS = (Ring(1, 4, 0.4, 4.0), Ring(3, 4, 0.4, 2.0), Ring(6, 8, 0.1, 1.0), Ring(11, 12, 0.1, 1.0))
_CHANNELS = [(ring, np.pi * turn / ring.directions) for ring in _RINGS for turn in range(ring.directions)]
# Rounded twice, so that mirror images round alike.
OFFSETS = [
    (round(round(ring.radius * np.sin(angle), 6)), round(round(ring.radius * np.cos(angle), 6)))
    for ring, angle in _CHANNELS
]
_NEAREST = _RINGS[0].directions


def _cohesion_in(band: Maps) -> np.ndarray:
    """[H,W]: the least of the nearest affinities, which is low on the line between neighbours."""
    return functools.reduce(np.minimum, np.moveaxis(band["affinities"], -1, 0)[:_NEAREST])


class Objects(Masks):
    judged_by = ("panoptic_quality",)

    @property
    def heads(self) -> Mapping[str, int]:
        return {**super().heads, "affinities": len(OFFSETS)}

    @property
    def objective(self) -> Mapping[str, Mapping[str, Any]]:
        options = {"weights": [ring.weight for ring, _ in _CHANNELS], "apart": [ring.apart for ring, _ in _CHANNELS]}
        return {
            "affinities": {"term": "affinity", "outputs": ["affinities"], "target": "affinities", "options": options}
        }

    def targets(self, labels: Labels) -> dict[str, Array]:
        """An affinity is 1 or 0 where both its pixels lie in objects, and ignored elsewhere."""
        numpy = labels.instances.__array_namespace__()
        reach = fragments.reach_of(OFFSETS)
        telling = labels.known & (labels.instances & UNSEPARATED != UNSEPARATED)
        padded = numpy.pad(labels.instances * telling, ((0, 0), (reach, reach), (reach, reach)))
        affinities = []
        for offset in OFFSETS:
            one, other = fragments.ends(padded, offset, reach)
            affinities.append(numpy.where((one > 0) & (other > 0), one == other, IGNORED).astype(np.int8))
        return super().targets(labels) | {"affinities": numpy.stack(affinities, axis=-1)}

    def decode(
        self, bands: Iterable[Maps], shape: tuple[int, ...], threshold: float, joining: float = EVEN_ODDS
    ) -> Decoded:
        graph, parts = fragments.Graph(OFFSETS), []
        for band in bands:
            parts.append(probability_in(band))
            foreground = parts[-1] > threshold
            octaves = sized.octaves_in(band["sizes"][foreground]) if "sizes" in band else None
            graph.add(fragments.cut(foreground, _cohesion_in(band)), band["affinities"], octaves)
        probability = view.resize(np.concatenate(parts), shape)
        parts.clear()
        instances = graph.merged(joining)
        if instances.shape == shape:
            return Decoded(Annotation(instances), probability)
        # The outline comes from the resized probability, which is smooth. A speck may vanish on the way.
        resized = Annotation(view.resize_instances(instances, shape) * (probability > threshold))
        return Decoded(resized.keep(resized.areas() > 0), probability)

    def mirrored(self, head: str, axes: tuple[int, ...]) -> list[int]:
        if head != "affinities" or len(axes) != 1:  # Half a turn swaps each pair's ends, which changes nothing.
            return super().mirrored(head, axes)
        return [OFFSETS.index((dy, -dx) if dy else (dy, dx)) for dy, dx in OFFSETS]
