"""The `evaluate` command: a saved model on labelled images."""

import dataclasses
import functools
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from microseg_jax import config, trust
from microseg_jax.datasets import folder, likeness, prepare
from microseg_jax.datasets.frames import Dataset
from microseg_jax.datasets.sources import Digest
from microseg_jax.datasets.splits import SPLITS
from microseg_jax.evaluation import score_files
from microseg_jax.evaluation.frame_scores import Place, Scored, score_frame, split_results
from microseg_jax.formats import listing
from microseg_jax.inference.saved_model import BUNDLED
from microseg_jax.inference.segmenter import Segmenter, Source
from microseg_jax.inference.spec import ModelSpec
from microseg_jax.reporting import run_report
from microseg_jax.settings import Data, Settings
from microseg_jax.support import console, files, threads
from microseg_jax.support.errors import UserError

_KEPT_FOR_OTHER_DATA = {"channel", "group", "split_seed", "image_size", "tiles", "scale"}


def evaluate(
    model: Source,
    out: files.PathLike,
    data: files.PathLike = "",
    split: str = "test",
    foreground: str = "",
    *,
    images: files.PathLike = "",
    masks: files.PathLike = "",
    unlabelled: str = "",
    channel: int | None = None,
    group: str = "",
    trust_code: bool = False,
    **options: Any,
) -> dict[str, float]:
    """Scores a model on labelled images, and writes the scores and a report.

    Args:
        model: a workdir, the `model/` folder in it, a list of those, or None for the bundled model.
        out: the folder for the scores.
        data: a folder of images and masks. Without it, or `images` and `masks`, the model's own dataset.
        split: "train", "validation", "test" or "all".
        foreground, images, masks, unlabelled, channel, group: as the flags of these names. The model remembers its own.
        trust_code: let the model import the code, and fetch the data, that it names.
        options: as for `Segmenter.load`.

    Returns:
        The scores, as in metrics.json.

    Example:
        >>> import os, microseg_jax as ms, tifffile
        >>> os.mkdir("cells")
        >>> cell = ms.read_image(ms.SAMPLE)[..., 0]
        >>> tifffile.imwrite("cells/a.tif", cell)
        >>> tifffile.imwrite("cells/a_mask.tif", cell > 125)
        >>> ms.evaluate(None, "scores", data="cells", split="all")["object_recall"]
        1.0
    """
    score_files.refuse_taken(out, score_files.REPORT)
    segmenter = Segmenter.load(model, trust_code, **options)
    named = {"path": data, "images": images, "masks": masks, "group": group}
    reading = {"foreground": foreground, "unlabelled": unlabelled, "channel": channel}
    given = {key: value for key, value in (named | reading).items() if value not in (None, "")}
    digest = functools.cache(files.file_digest)  # The files may be fingerprinted under two settings.
    settings = _settings_for(_own_spec(segmenter), given, digest)
    if not trust_code:
        found = trust.foreign({"data": settings.data.model_dump()})
        unused = "data.options.url" if settings.data.path else ""
        trust.refuse(f"The model {model}", [(key, value) for key, value in found if key != unused])
    remembered = channel is None and settings.data.channel is not None
    dataset = prepare.prepare(settings.data, prepare.fingerprint(settings.data, digest), split == "all", remembered)
    for note in dataset.notes:
        console.say(note)
    places = _unseen_places(dataset, split, segmenter.spec.trained_on)

    def score(place: Place) -> Scored | None:
        return score_frame(segmenter, dataset, place, settings.score)

    outcomes = console.progress(threads.ordered_map(score, places), "Scoring", total=len(places))
    scored = [each for each in outcomes if each]
    if not scored:
        raise UserError(f"The {split} split has no image to score. Pass --split=all to use every pair.")
    metrics = score_files.write(out, [each.score for each in scored], dataset.class_names)
    results = split_results(segmenter, dataset, split, scored, metrics)
    score_files.write_report(out, run_report.render(settings, dataset.credit, results))
    console.say(f"{split.title()}: {score_files.headline(metrics)}. Scores and report are in {out}.")
    return metrics


def _unseen_places(dataset: Dataset, split: str, trained_on: Sequence[str]) -> list[Place]:
    """A test or a validation leaves out the frames that the model was trained on. Other splits only count them."""
    chosen = [name for name in SPLITS if split in (name, "all")]
    marks = {(name, i): mark for name in chosen for i, mark in enumerate(dataset.marks.get(name, {}).values())}
    seen = dict(zip(marks, likeness.among(list(marks.values()), trained_on), strict=True))
    held_out = split not in ("train", "all")
    if count := sum(seen.values()):
        fate = "; they are left out" if held_out else ""
        console.say(f"The model was trained on {count} of these images, or on near-copies of them{fate}.")
    return [place for place in marks if not (held_out and seen[place])]


def _own_spec(segmenter: Segmenter) -> ModelSpec:
    """Of the bundled model's many datasets, EMDS-5 can be fetched and recognised, so it stands for them."""
    spec = segmenter.spec
    if segmenter.name != BUNDLED:
        return spec
    settings = config.as_dict(spec.settings) | {"score": config.load("best_emds").score.model_dump()}
    settings["data"].update(name="emds5", options={})
    return dataclasses.replace(spec, settings=config.load(settings))


def _settings_for(spec: ModelSpec, given: Mapping[str, Any], digest: Digest) -> Settings:
    """A copy of the model's own dataset keeps its split and its way of scoring; any other folder is read plainly."""
    trained = spec.settings
    changes = {"cache": "", **given}
    if given.keys() & {"path", "images", "masks"}:
        changes = {"path": "", "images": "", "masks": ""} | changes
    settings = config.load(trained, {"data": changes})
    if _is_same_dataset(trained.data, settings.data, digest):
        return settings
    plain = config.load({})
    kept = trained.data.model_dump(include=_KEPT_FOR_OTHER_DATA)
    if not _has_groups(Path(settings.data.path or settings.data.images), trained.data.group):
        kept["group"] = ""
    if spec.class_names:
        kept["foreground"] = "classes"
    other = config.as_dict(trained) | {"data": plain.data.model_dump() | kept, "score": plain.score.model_dump()}
    return config.load(other, {"data": changes})


def _has_groups(root: Path, pattern: str) -> bool:
    """Another laboratory's names need not follow the pattern that the model's own data was grouped by."""
    if pattern in ("", "folder"):
        return True
    return any(re.search(pattern, path.relative_to(root).as_posix()) for path in listing.list_folder(root).images)


def _is_same_dataset(trained: Data, given: Data, digest: Digest) -> bool:
    if (given.path, given.images, given.masks) == (trained.path, trained.images, trained.masks):
        return True
    if given.path and prepare.recognises(trained.name, Path(given.path)):
        return True
    return given.name == trained.name == folder.NAME and prepare.fingerprint(given, digest) == trained.fingerprint
