"""Scores weights on the validation split, by the route that `predict` takes, and settles what users would guess."""

import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from microseg_jax.analysis.result import Result
from microseg_jax.annotation import Annotation
from microseg_jax.datasets.frames import Dataset, Frame
from microseg_jax.evaluation.frame_scores import compare
from microseg_jax.formats.view import zoom_for
from microseg_jax.inference import decoding
from microseg_jax.inference.saved_model import SavedModel
from microseg_jax.inference.segmenter import Segmenter
from microseg_jax.inference.spec import ModelSpec
from microseg_jax.metrics import tally
from microseg_jax.metrics.tally import Tally
from microseg_jax.models.variables import Variables
from microseg_jax.support import console, threads
from microseg_jax.training import hosts
from microseg_jax.training.stopping import Stop

# Where frames are tiled, one validation takes so many at most, and no more of them than so many tiles would cover.
_MAX_FRAMES, _MAX_TILES = 100, 1024
_THRESHOLDS = (0.3, 0.4, 0.5, 0.6, 0.7)
_JOININGS = (0.4, 0.5, 0.6, 0.7)
_MIN_AREAS = (0, 1 / 256, 1 / 64, 1 / 32, 1 / 16, 1 / 8, decoding.LARGEST_SPECK)  # Of the typical object's area.
_MIN_CONFIDENCES, _USUAL_CONFIDENCE = (0, 0.15, 0.3, 0.45, 0.6), 0.45
_SPECK = 1 / 32
_COUNT_WEIGHT = 0.1  # The other scores hardly mind whether the errors are all misses, but a count does.
_TIE = 0.002  # A smaller gain is no reason to leave the usual value.
_LOGGED = ("dice", "precision", "recall", "object_f1", "object_ap", "panoptic_quality", "count_bias")


class _Trial(NamedTuple):
    threshold: float
    joining: float
    min_area: float
    min_confidence: float | None


class Abandoned(Exception):
    """Some host was asked to stop."""


class Validation:
    """Every host makes the same calls, and takes its share of the frames."""

    def __init__(self, dataset: Dataset, model: SavedModel, stop: Stop) -> None:
        self._dataset, self._stop, self._spec = dataset, stop, model.spec
        typical_area = math.pi * dataset.objects.diameter**2 / 4
        self._min_areas = [round(share * typical_area) for share in _MIN_AREAS]
        # A few validation frames may show no speck, so the training labels say what is too small to be an object.
        usual = np.clip(dataset.objects.least_area / 2, _SPECK * typical_area, self._min_areas[-1])
        min_area = round(usual) if model.spec.settings.score.settle else 0
        min_confidence = _USUAL_CONFIDENCE if model.spec.rates_objects else None
        self._segmenter = Segmenter(model)
        self._usual = _Trial(model.spec.threshold, model.spec.joining, min_area, min_confidence)
        count, chances = dataset.size("validation"), dataset.chances("validation")
        random = np.random.default_rng(0)
        shuffled = (
            random.permutation(count) if chances is None else random.choice(count, count, False, chances)
        ).tolist()
        self._chosen = sorted(shuffled[:_MAX_FRAMES] if model.spec.view.tiles else shuffled)
        self._indices = self._chosen[jax.process_index() :: jax.process_count()]

    def scores(self, variables: Variables) -> dict[str, float]:
        tallies = self._tallies(variables, [self._usual])[0]
        summary = tally.summarise(tallies)
        found = {key: summary[key] for key in _LOGGED} | {"samples": len(tallies)}
        if self._spec.class_names:
            found["class_accuracy"] = tally.class_accuracy(tallies)
        return found

    def settled(self, variables: Variables) -> ModelSpec:
        """The spec with the values that give the best outlines, objects and counts."""
        trial = self._usual
        if self._spec.rates_objects:  # First, or each other value would make up for the objects that it drops.
            trial = self._improved(variables, trial, {"min_confidence": _MIN_CONFIDENCES})
        choices: dict[str, Sequence[float]] = {"threshold": _THRESHOLDS, "min_area": self._min_areas}
        if self._segmenter.separates_objects:
            choices["joining"] = _JOININGS
        return dataclasses.replace(self._spec, **self._improved(variables, trial, choices)._asdict())

    def _improved(self, variables: Variables, start: _Trial, choices: Mapping[str, Sequence[Any]]) -> _Trial:
        """Each value is varied on its own."""
        trials = [start._replace(**{name: value}) for name, values in choices.items() for value in values]
        merits = map(_merit, self._tallies(variables, trials))
        best: dict[str, Any] = {
            name: _best({value: next(merits) for value in values}, getattr(start, name))
            for name, values in choices.items()
        }
        return start._replace(**best)

    def _tallies(self, variables: Variables, trials: Sequence[_Trial]) -> list[tuple[Tally, ...]]:
        """For each trial, a tally for each frame."""
        self._segmenter.backend.use(variables)

        def try_all(index: int) -> list[Tally]:
            frame = self._frame(index)
            scans = [scan._replace(bands=list(scan.bands)) for scan in self._segmenter.scans(frame.pixels)]

            @functools.cache
            def decoded(trial: _Trial) -> tuple[Result, Annotation]:
                size = self._spec.settings.score.size
                return compare(self._segmenter, scans, frame.annotation, size, **trial._asdict())

            tallies = []
            for trial in trials:
                result, truth = decoded(trial._replace(min_area=0))
                resizing = truth.instances.size / frame.annotation.instances.size
                least = decoding.smallest_area(trial.min_area * resizing, result)
                tallies.append(Tally.of(result.annotation.keep(result.annotation.areas() >= least), truth))
            return tallies

        return list(zip(*shared_out(try_all, self._indices, self._stop, "Validating"), strict=True))

    def _frame(self, index: int) -> Frame:
        """Of a large frame only the middle, so that it takes no more than its share of the tiles."""
        frame, view = self._dataset.frame("validation", index), self._spec.view
        height, width = frame.pixels.shape[:2]
        scale = zoom_for(self._dataset.objects.diameter) if self._spec.settings.data.zooms else view.scale
        pixels = _MAX_TILES / len(self._chosen) * (view.size / scale) ** 2
        if not view.tiles or height * width <= pixels:
            return frame
        longest = round(max(math.sqrt(pixels), pixels / min(height, width)))
        rows, columns = (slice(max((side - longest) // 2, 0), (side + longest) // 2) for side in (height, width))
        return dataclasses.replace(
            frame, pixels=frame.pixels[rows, columns], annotation=frame.annotation.crop(rows, columns)
        )


def shared_out[Outcome](
    work: Callable[[int], Outcome], ours: Sequence[int], stop: Stop, description: str
) -> list[Outcome]:
    """Each host works on its own indices, and gets the outcomes of all hosts, in the indices' order."""
    running = console.progress(threads.ordered_map(work, ours), description, total=len(ours))
    outcomes = itertools.takewhile(lambda _: stop.received is None, running)
    done = dict(zip(ours, outcomes, strict=False))
    shares = hosts.gather(done if stop.received is None else None)
    if None in shares:
        raise Abandoned
    everything = {index: outcome for share in shares if share for index, outcome in share.items()}
    return [everything[index] for index in sorted(everything)]


def _best(merit: Mapping[float, float], usual: float) -> float:
    tied = [value for value in merit if merit[value] >= max(merit.values()) - _TIE]
    return min(tied, key=lambda value: abs(value - usual))


def _merit(tallies: Sequence[Tally]) -> float:
    summary = tally.summarise(tallies)
    return (summary["dice"] + summary["panoptic_quality"] + summary["object_ap"]) / 3 - _COUNT_WEIGHT * abs(
        summary["count_bias"]
    )
