"""From a network's maps to the objects at the image's size. The task thresholds, and nothing else does."""

import collections
import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from microseg_jax.analysis.result import Result
from microseg_jax.annotation import Annotation
from microseg_jax.formats import view
from microseg_jax.inference import confidence, merging
from microseg_jax.inference.scales import Size
from microseg_jax.inference.spec import ModelSpec
from microseg_jax.support.errors import UserError
from microseg_jax.tasks import classes
from microseg_jax.tasks.base import Maps

# These keep a blank image from seeming doubtful: a probability that counts for nothing, and an area that is assumed.
_FAINT, _FEW_PIXELS = 0.1, 100
LARGEST_SPECK = 1 / 4  # Of the typical object's area. Larger ones may be buds, or cells that the frame cuts.
_TYPICAL = 0.7  # Of the prevailing diameter.
_SOUND, _FEW_OBJECTS = 0.3, 2  # A confidence; and so many objects are too few to be texture.


@dataclasses.dataclass(frozen=True)
class Options:
    threshold: float
    min_area: float  # Pixels.
    min_confidence: float | None = None  # For a model that finds its own scale.
    diameter: float | None = None  # Pixels: the typical object's, instead of what the model finds or assumes.
    split_touching: bool = False
    flips: bool = False  # Average over the four mirror images.

    def __post_init__(self) -> None:
        if not 0 < self.threshold < 1:
            raise UserError(f"The threshold is {self.threshold}, but must be a probability between 0 and 1.")
        if not 0 <= (self.min_confidence or 0) < 1:
            raise UserError(f"The least confidence is {self.min_confidence}, but must be from 0 to below 1.")
        if self.diameter is not None and not 1 <= self.diameter < math.inf:
            raise UserError(f"The diameter is {self.diameter}, but must be a number of pixels, such as 30.")


class Scan(NamedTuple):
    """The network's maps of an image at one scale."""

    bands: Iterable[Maps]
    size: Size | None = None  # Of the objects that it looks for, in the pixels of the shape to decode to.


def decode(spec: ModelSpec, scans: Sequence[Scan], shape: tuple[int, ...], options: Options, own_limit: bool) -> Result:
    """Only a model that rates its objects gives more than one scan. With `own_limit`, `min_area` is the model's."""
    if not spec.rates_objects:
        (scan,) = scans
        wavering = _Wavering()
        result = _large_enough(objects_in(spec, scan, shape, options, wavering.add), options.min_area, own_limit)
        return dataclasses.replace(result, doubt=wavering.share)
    dropped, sought = [], [scan.size.diameter for scan in scans if scan.size]

    def rated(scan: Scan) -> Result:
        assert scan.size
        evidence = confidence.Evidence()
        found = objects_in(spec, scan, shape, options, evidence.add)
        ratings = confidence.of(evidence.signs(found.annotation, scan.size))
        # A doubtful object of the prevailing size is more often badly outlined than false.
        diameters = found.annotation.diameters()
        is_typical = scan.size.prevails & (diameters > _TYPICAL * scan.size.diameter)
        wanted = ratings >= (options.min_confidence or 0)
        # That holds while most of its kind are sound. Otherwise they are the texture of something else.
        if 2 * np.count_nonzero(ratings[is_typical] >= _SOUND) >= np.count_nonzero(is_typical) - _FEW_OBJECTS:
            wanted |= is_typical
        dropped.append(ratings[~wanted])
        # What is nearer in size to a finer scan's objects is left to that scan, which outlines it better.
        finer = max((each for each in sought if each < scan.size.diameter), default=0)
        wanted &= diameters**2 >= finer * scan.size.diameter
        return dataclasses.replace(found, confidence=ratings).keep(wanted)

    result = _large_enough(functools.reduce(merging.merged, map(rated, scans)), options.min_area, own_limit)
    assert result.confidence is not None
    return dataclasses.replace(result, doubt=confidence.doubt(result.confidence, dropped[0]))


def smallest_area(settled: float, result: Result) -> float:
    """A model's own limit is in the pixels of its training images. It shrinks where it found far smaller objects."""
    return min([settled, *(LARGEST_SPECK * math.pi * diameter**2 / 4 for diameter in result.diameters)])


def _large_enough(result: Result, min_area: float, own_limit: bool) -> Result:
    least = smallest_area(min_area, result) if own_limit else min_area
    return result.keep(result.annotation.areas() >= least) if least > 1 else result


def objects_in(
    spec: ModelSpec, scan: Scan, shape: tuple[int, ...], options: Options, watch: Callable[[Maps], None]
) -> Result:
    """What one scan shows. `watch` sees each band."""
    others = collections.defaultdict(list)

    def passing() -> Iterator[Maps]:
        for band in scan.bands:  # They pass only once.
            for name in band.keys() - spec.task.heads.keys():
                others[name].append(band[name][..., 0].clip(0, 1))
            watch(band)
            yield band

    found, probability, ballots = spec.task.decode(passing(), shape, options.threshold, spec.joining)
    maps = {name: view.resize(np.concatenate(others.pop(name)), shape) for name in sorted(others)}
    if options.split_touching:
        from microseg_jax.tasks import watershed  # Its libraries take a tenth of a second to import.

        found = watershed.split_touching(found)
    result = Result(found, probability, other_maps=maps, diameters=[scan.size.diameter] if scan.size else [])
    if ballots is None:
        return result
    winners, sureness = classes.vote(found.instances, ballots)
    named = Annotation(found.instances, winners)
    return dataclasses.replace(result, annotation=named, class_names=spec.class_names, class_confidence=sureness)


@dataclasses.dataclass
class _Wavering:
    """The pixels that can be expected to be wrong, beside those that can be expected to be organism."""

    wrong: float = 0
    organism: float = 0

    def add(self, band: Maps) -> None:
        probability = band["logits"][band["logits"] > _FAINT].clip(max=1)
        self.wrong += float(np.minimum(probability, 1 - probability).sum())
        self.organism += float(probability.sum())

    @property
    def share(self) -> float:
        return self.wrong / (self.organism + _FEW_PIXELS)
