"""The `score` command: any tool's saved masks or probability maps against the truth."""

import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from microseg_jax.analysis import output_folder
from microseg_jax.annotation import Annotation
from microseg_jax.datasets import pairing
from microseg_jax.datasets.survey import raise_problems
from microseg_jax.evaluation import score_files
from microseg_jax.formats import encoding, listing, masks
from microseg_jax.formats.images import read_planes
from microseg_jax.formats.plane import Plane
from microseg_jax.metrics.scores import ImageScore, score_image
from microseg_jax.support import console, threads
from microseg_jax.support.errors import UserError

Reader = Callable[[Plane], tuple[Annotation, np.ndarray | None]]


def score(
    pred: Path, truth: Path, out: Path, foreground: str = "", only_predicted: bool = False, unlabelled: str = ""
) -> dict[str, float]:
    score_files.refuse_taken(out)
    predictions = _names(pred / "masks" if output_folder.is_output(pred) else pred)
    truths = _names(truth)
    matched, lone, problems = pairing.match(predictions, truths)
    problems += [f"{name.path} has no truth of its name in {truth}." for name in predictions if name in lone]
    if not only_predicted and (missing := [name.path for name in truths if name in lone]):
        problems.append(f"No prediction for {console.some(missing)}. Add them, or pass --only-predicted.")
    pred_summaries = _summarise([name.path for name in matched], problems)
    true_summaries = _summarise([name.path for name in matched.values()], problems)
    raise_problems(problems)
    true_encoding = encoding.settle(true_summaries, foreground, unlabelled)
    read_prediction = _prediction_reader(pred_summaries)
    console.say(f"Truth: {true_encoding.description}.")

    def score_file(name: pairing.Name) -> list[ImageScore]:
        found, true_path = [], matched[name].path
        for ours, theirs in itertools.zip_longest(read_planes(name.path), read_planes(true_path)):
            if not ours or not theirs or ours.pixels.shape[:2] != theirs.pixels.shape[:2]:
                raise UserError(f"{name.path} and {true_path} differ in size. Save the prediction at the truth's size.")
            labels = true_encoding.annotation(masks.values_of(theirs), true_summaries[_key(true_path, theirs)])
            predicted, probability = read_prediction(ours)
            found.append(score_image(_key(name.path.relative_to(pred), ours), predicted, labels, probability))
        return found

    results = console.progress(threads.ordered_map(score_file, matched), "Scoring", total=len(matched))
    metrics = score_files.write(out, list(itertools.chain.from_iterable(results)))
    console.say(f"{score_files.headline(metrics)}. Scores are in {out}.")
    return metrics


def _names(root: Path) -> list[pairing.Name]:
    """The files named as masks or, if none is, all of them."""
    names = pairing.parse_folder(root, listing.list_folder(root).images)
    if not names:
        raise UserError(f"{root} holds no image files. Check the path.")
    return [name for name in names if name.role == "mask"] or names


def _key(path: Path, plane: Plane) -> str:
    return f"{path.as_posix()} {plane.position}".rstrip()


def _summarise(paths: list[Path], problems: list[str]) -> dict[str, masks.Summary]:
    def summarise(path: Path) -> dict[str, masks.Summary]:
        try:
            return {
                _key(path, plane): masks.summarise(masks.values_of(plane), plane.lossy) for plane in read_planes(path)
            }
        except UserError as error:
            problems.append(str(error))
            return {}

    return {key: summary for found in threads.ordered_map(summarise, paths) for key, summary in found.items()}


def _are_labels(summaries: list[masks.Summary]) -> bool:
    """Hard-edged files on a background of 0, whose values count from 1 or exceed 8 bits. Others are probabilities."""
    marks = {int(mark) for summary in summaries for mark in summary.marks}
    if marks <= {1, 255}:
        return 1 in marks and all(len(summary.marks) < 2 for summary in summaries)
    gradual = any(
        s.soft or s.values[0] != 0 or (len(s.marks) > 16 and s.pieces > 1.5 * len(s.marks)) for s in summaries
    )
    return not gradual and (min(marks) > 255 or max(marks) <= 2 * len(marks))


def _cut(probability: np.ndarray) -> tuple[Annotation, np.ndarray]:
    return Annotation.of_mask(probability > 0.5), probability


def _prediction_reader(summaries: dict[str, masks.Summary]) -> Reader:
    are_labels = _are_labels(list(summaries.values()))
    labelled = encoding.settle(summaries, "any")

    def read(plane: Plane) -> tuple[Annotation, np.ndarray | None]:
        values = masks.values_of(plane)
        if plane.pixels.dtype.kind == "f" and 0 <= plane.pixels.min() <= plane.pixels.max() <= 1:
            return _cut(plane.pixels[..., 0].astype(np.float32))
        if are_labels:
            return labelled.annotation(values, masks.summarise(values, lossy=False)), None
        return _cut((masks.brightness(values) / np.float32(65535 if values.dtype == np.uint16 else 255)).clip(0, 1))

    console.say(f"Predictions: {labelled.description if are_labels else 'probability maps, cut at half'}.")
    return read
