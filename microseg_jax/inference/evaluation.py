"""Scores a model on labelled frames."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from microseg_jax import config as configuration
from microseg_jax import console, files, threads
from microseg_jax.data import preprocess
from microseg_jax.data.frames import Dataset, Frame
from microseg_jax.data.splits import SPLITS
from microseg_jax.errors import UserError
from microseg_jax.inference import score_files
from microseg_jax.inference.segmenter import Segmenter, uncertainty_of
from microseg_jax.metrics.scores import ImageScore, score_image
from microseg_jax.reporting import run_report
from microseg_jax.tfds_builders import prepare

Place = tuple[str, int]  # A split, and a frame's index in it.


def evaluate(
    model: files.PathLike | None,
    out: files.PathLike,
    data: files.PathLike = "",
    split: str = "test",
    foreground: str = "",
) -> dict[str, float]:
    """Scores `model`, or with None the bundled one, on its own dataset or on any folder. `split` may be "all"."""
    score_files.refuse_workdir(out)
    segmenter = Segmenter.load(model)
    config = _config_for(segmenter.saved.config, str(data), foreground)
    dataset = prepare.prepare(config["data"])
    for note in dataset.notes:
        console.say(note)
    chosen = [(name, i, digest) for name in SPLITS for i, digest in enumerate(dataset.digests.get(name, {}).values())]
    chosen = [item for item in chosen if split in (item[0], "all")]
    trained_on = set(segmenter.saved.trained_on)
    places = [(name, i) for name, i, digest in chosen if split in ("train", "all") or digest not in trained_on]
    if seen := sum(digest in trained_on for *_, digest in chosen):
        left_out = "" if len(places) == len(chosen) else "; they are left out"
        console.say(f"The model was trained on {seen} of these images{left_out}.")
    scored = dict(score_frames(segmenter, dataset, places, config["score"]))
    if not scored:
        raise UserError(f"The {split} split has no image to score. Pass --split=all to use every pair.")
    metrics = score_files.write(out, list(scored.values()))
    page = run_report.render(config, dataset.credit, split_results(segmenter, dataset, split, scored, metrics))
    files.write(files.absolute(out) / "report.html", page)
    console.say(f"{split.title()}: {score_files.headline(metrics)}. Scores and report are in {out}.")
    return metrics


def score_frames(
    segmenter: Segmenter, dataset: Dataset, places: Sequence[Place], settings: Mapping[str, Any]
) -> Iterator[tuple[Place, ImageScore]]:
    def score(place: Place) -> tuple[Place, ImageScore | None]:
        frame = dataset.frame(*place)
        if not (settings["empty_frames"] or frame.labels.any()):
            return place, None
        truth = preprocess.resize(frame.labels > 0, (settings["size"],) * 2) if settings["size"] else frame.labels
        probability = segmenter.probability(frame.pixels, truth.shape)
        return place, score_image(frame.name, probability, truth, frame.class_name, settings["stacked"])

    for place, found in console.progress(threads.ordered_map(score, places), "Scoring", total=len(places)):
        if found:
            yield place, found


def split_results(
    segmenter: Segmenter, dataset: Dataset, split: str, scored: Mapping[Place, ImageScore], metrics: dict[str, float]
) -> run_report.Results:
    """What the report shows of a split: its scores, and its best and worst frames."""
    ranked = sorted(scored, key=lambda place: (scored[place].pixels.scores()["dice"], scored[place].name))
    worst = ranked[: min(4, (len(ranked) + 1) // 2)]
    best = [place for place in ranked[len(worst) :] if scored[place].objects.true][:-5:-1]

    def examples(places: Iterable[Place]) -> list[run_report.Example]:
        return [example(segmenter, dataset.frame(*place)) for place in places]

    return run_report.Results(split, metrics, list(scored.values()), examples(best), examples(worst))


def example(segmenter: Segmenter, frame: Frame) -> run_report.Example:
    probability = segmenter.probability(frame.pixels)
    return run_report.Example.draw(
        frame.name, segmenter.rgb(frame.pixels), frame.labels > 0, probability > 0.5, uncertainty_of(probability)
    )


def _config_for(trained: configuration.Config, data: str, foreground: str) -> configuration.Config:
    """A copy of the model's own dataset keeps its split and its way of scoring; any other folder is read plainly."""
    changes: dict[str, Any] = {"data.path": data or trained["data"]["path"]}
    folder = Path(files.absolute(data))
    if (
        data
        and str(folder) != trained["data"]["path"]
        and not prepare.BUILDERS[trained["data"]["name"]].recognises(folder)
    ):
        plain = configuration.load({})
        kept = {key: trained["data"][key] for key in ("channel", "split_seed", "image_size", "tiles", "scale")}
        trained = trained | {"data": plain["data"] | kept, "score": plain["score"]}
    return configuration.load(trained, changes | ({"data.foreground": foreground} if foreground else {}))
