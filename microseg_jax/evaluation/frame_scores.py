"""Scores a segmenter on a dataset's frames, for validation, a run's test and `evaluate` alike."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from microseg_jax.analysis.result import Result
from microseg_jax.annotation import Annotation
from microseg_jax.datasets.frames import Dataset, Frame
from microseg_jax.formats import intensity, view
from microseg_jax.inference.decoding import Scan
from microseg_jax.inference.segmenter import Segmenter
from microseg_jax.metrics.scores import ImageScore, score_image
from microseg_jax.reporting import run_report
from microseg_jax.settings import Score

Place = tuple[str, int]  # A split, and a frame's index in it.

_SHOWN = 4  # Of the best frames, and of the worst.


class Scored(NamedTuple):
    place: Place
    score: ImageScore


def compare(
    segmenter: Segmenter, scans: Sequence[Scan], truth: Annotation, size: int, **changes: Any
) -> tuple[Result, Annotation]:
    """The prediction and the truth at the size that they are scored at: a square of `size`, or with 0 their own."""
    if not size:
        return segmenter.decode(scans, truth.instances.shape, **changes), truth
    zoom = size / math.sqrt(truth.instances.size)
    min_area = changes.get("min_area", segmenter.options.min_area) * size**2 / truth.instances.size
    scans = [Scan(bands, sought and sought._replace(diameter=sought.diameter * zoom)) for bands, sought in scans]
    result = segmenter.decode(scans, (size, size), **changes | {"min_area": min_area})
    return result, _resized(truth, (size, size), segmenter.separates_objects)


def score_frame(segmenter: Segmenter, dataset: Dataset, place: Place, settings: Score) -> Scored | None:
    frame = dataset.frame(*place)
    if not (settings.empty_frames or frame.annotation.count):
        return None
    result, truth = compare(segmenter, segmenter.scans(frame.pixels), frame.annotation, settings.size)
    found = _with_classes_as(dataset.class_names, result)
    return Scored(place, score_image(frame.name, found, truth, result.probability, frame.category, settings.stacked))


def split_results(
    segmenter: Segmenter, dataset: Dataset, split: str, scored: Sequence[Scored], metrics: dict[str, float]
) -> run_report.Results:
    """What the report shows of a split: its scores, and its best and worst frames."""

    def merit(each: Scored) -> tuple[float, str]:
        pixels, objects = each.score.tally
        return objects.panoptic_quality() if segmenter.separates_objects else pixels.scores()["dice"], each.score.name

    def examples(chosen: Sequence[Scored]) -> list[run_report.Example]:
        return [example(segmenter, dataset.frame(*each.place)) for each in chosen]

    ranked = sorted(scored, key=merit)
    worst = ranked[: min(_SHOWN, (len(ranked) + 1) // 2)]
    best = [each for each in reversed(ranked[len(worst) :]) if each.score.tally.objects.true][:_SHOWN]
    scores = [each.score for each in scored]
    return run_report.Results(
        split, metrics, scores, dataset.class_names, vars(segmenter.options), examples(best), examples(worst)
    )


def example(segmenter: Segmenter, frame: Frame) -> run_report.Example:
    result, rgb = segmenter(frame.pixels), intensity.for_display(frame.pixels)
    return run_report.Example.draw(frame.name, rgb, frame.annotation, result.annotation, result.uncertainty)


def _resized(truth: Annotation, shape: tuple[int, int], separate: bool) -> Annotation:
    mask = view.resize(truth.mask, shape)
    known = None if truth.known is None else view.resize_nearest(truth.known, shape)
    if known is not None:
        mask &= known
    if not separate and truth.classes is None:
        return Annotation.of_mask(mask, known)
    instances = view.resize_instances(truth.instances, shape) * mask
    return Annotation(instances, truth.classes, known).crop(slice(None), slice(None))


def _with_classes_as(class_names: Sequence[str], result: Result) -> Annotation:
    """Another folder may hold other classes than the model's. One that it lacks is numbered past its own."""
    found = result.annotation
    if found.classes is None:
        return found
    names = list(dict.fromkeys([*class_names, *result.class_names]))
    return Annotation(found.instances, np.array([names.index(name) for name in result.class_names])[found.classes])
