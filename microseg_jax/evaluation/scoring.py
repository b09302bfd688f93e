"""The `score` command: any tool's saved masks or probability maps against the truth."""

import itertools
from collections.abc import Callable, Iterable
from pathlib import Path

from microseg_jax.analysis import output_folder
from microseg_jax.annotation import Annotation
from microseg_jax.datasets import pairing
from microseg_jax.datasets.survey import raise_problems
from microseg_jax.evaluation import prediction_files, score_files
from microseg_jax.formats import clues, encoding, listing, masks
from microseg_jax.formats.images import read_planes
from microseg_jax.formats.plane import Plane
from microseg_jax.metrics.scores import ImageScore, score_image
from microseg_jax.support import console, threads
from microseg_jax.support.errors import UserError


def score(
    pred: Path,
    truth: Path,
    out: Path,
    foreground: str = "",
    only_predicted: bool = False,
    unlabelled: str = "",
    pred_foreground: str = "",
) -> dict[str, float]:
    """`foreground` and `unlabelled` say how the truth is read, and `pred_foreground` how the predictions are."""
    score_files.refuse_taken(out)
    results_folder = _results_folder(pred)
    predictions = _own_predictions(pred, results_folder) if results_folder else {n: n.path for n in _names(pred)}
    truths = _names(truth)
    matched, lone, problems = pairing.match(list(predictions), truths)
    if strays := [name.path for name in predictions if name in lone]:
        problems.append(f"{truth} has no truth named like {console.some(strays)}. Add it, or move those away.")
    if not only_predicted and (missing := [name.path for name in truths if name in lone]):
        problems.append(f"No prediction for {console.some(missing)}. Add them, or pass --only-predicted.")
    pred_summaries = _summarise([predictions[name] for name in matched], prediction_files.summarise, problems)
    true_summaries = _summarise([name.path for name in matched.values()], _summarise_truth, problems)
    raise_problems(problems)

    true_encoding = encoding.settle(true_summaries, foreground, unlabelled)
    if results_folder and true_encoding.class_names:
        raise UserError(f"The masks in {pred} hold no classes. Use `evaluate`, or pass --foreground=any.")
    pred_foreground = pred_foreground or ("instances" if results_folder else "")
    true_marks = clues.marks_of(true_summaries.values())
    reading = prediction_files.settle(pred_summaries, true_encoding, true_marks, pred_foreground)
    console.say(f"Truth: {true_encoding.description}.\nPredictions: {reading.description}.")

    def score_file(name: pairing.Name) -> list[ImageScore]:
        found, path, true_path = [], predictions[name], matched[name].path
        for ours, theirs in itertools.zip_longest(read_planes(path), read_planes(true_path)):
            if not ours or not theirs or ours.pixels.shape[:2] != theirs.pixels.shape[:2]:
                raise UserError(f"{path} and {true_path} differ in size. Save the prediction at the truth's size.")
            labels = true_encoding.annotation(masks.values_of(theirs), true_summaries[_key(true_path, theirs)])
            if results_folder and path.suffix == ".tif":  # Its numbers are the objects of the tables, as they are.
                predicted, probability = Annotation.of_labels(masks.values_of(ours)), None
            else:
                predicted, probability = reading.read(ours, pred_summaries[_key(path, ours)])
            found.append(score_image(_key(name.path.relative_to(pred), ours), predicted, labels, probability))
        return found

    results = console.progress(threads.ordered_map(score_file, matched), "Scoring", total=len(matched))
    scores = list(itertools.chain.from_iterable(results))
    metrics = score_files.write(out, scores, class_names=true_encoding.class_names)
    console.say(f"{score_files.headline(metrics)}. Scores are in {out}.")
    return metrics


def _names(root: Path) -> list[pairing.Name]:
    """The files named as masks or, if none is, all of them."""
    names = pairing.parse_folder(root, listing.list_folder(root).images)
    if not names:
        raise UserError(f"{root} holds no image files. Check the path.")
    return [name for name in names if name.role == "mask"] or names


def _results_folder(pred: Path) -> Path | None:
    """The folder of `predict`, if `pred` is one, or lies among its masks."""
    place = pred.resolve()
    for folder in (place, *place.parents):
        if output_folder.is_output(folder) and (place == folder or place.is_relative_to(folder / "masks")):
            return folder
    return None


def _own_predictions(pred: Path, results_folder: Path) -> dict[pairing.Name, Path]:
    """Each current mask under `pred`, and the file that holds its objects. Other settings' leftovers are left out."""
    place = pred.resolve()
    current = output_folder.current_predictions(results_folder).items()
    sources = {pred / mask.relative_to(place): source for mask, source in current if mask.is_relative_to(place)}
    if not sources:
        raise UserError(f"{pred} holds no current results: their images are gone or were not done. Run predict again.")
    root = pred / "masks" if place == results_folder else pred
    return {name: sources[name.path] for name in pairing.parse_folder(root, list(sources))}


def _key(path: Path, plane: Plane) -> str:
    return f"{path.as_posix()} {plane.position}".rstrip()


def _summarise_truth(plane: Plane) -> masks.Summary:
    return masks.summarise(masks.values_of(plane), plane.lossy)


def _summarise(
    paths: Iterable[Path], summarise: Callable[[Plane], masks.Summary], problems: list[str]
) -> dict[str, masks.Summary]:
    def summarise_file(path: Path) -> dict[str, masks.Summary]:
        try:
            return {_key(path, plane): summarise(plane) for plane in read_planes(path)}
        except UserError as error:
            problems.append(str(error))
            return {}

    return {key: summary for found in threads.ordered_map(summarise_file, paths) for key, summary in found.items()}
