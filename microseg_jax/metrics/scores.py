"""Every score of one image, and their summary over many: the keys of metrics.json."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from microseg_jax.annotation import Annotation
from microseg_jax.metrics import objects, structure, tally
from microseg_jax.metrics.surface import surface_distances
from microseg_jax.metrics.tally import Tally

_ONLY_FOR_SETS = ("images", "_per_image")
_STRUCTURE = ("s_measure", "f_weighted", "f_mean", "mae", "mdice", "miou")


@dataclasses.dataclass(frozen=True)
class ImageScore:
    name: str
    category: str
    attributes: list[str]
    tally: Tally
    classes: dict[int, Tally] | None  # Of each class that the image holds or was said to, where objects have classes.
    asd: float
    hd95: float
    structure: structure.Structure
    masks: tuple[np.ndarray, np.ndarray] | None  # Prediction and truth, kept only for the stacked distances.

    def row(self) -> dict[str, Any]:
        pixels, matches = self.tally
        return {
            "image": self.name,
            "class": self.category,
            **{key: value for key, value in summarise([self]).items() if not key.endswith(_ONLY_FOR_SETS)},
            **pixels._asdict(),
            "objects": matches.predicted,
            "true_objects": matches.true,
            **{name: getattr(matches, name) for name in ("matched", "missed", "split", "merged")},
            "attributes": " ".join(self.attributes),
        }


def score_image(
    name: str,
    predicted: Annotation,
    truth: Annotation,
    probability: np.ndarray | None = None,
    category: str = "",
    keep_masks: bool = False,
) -> ImageScore:
    """The structure measures read `probability` [H,W] where there is one, and else the predicted mask."""
    found, true = tally.where_known(predicted, truth.known).mask, truth.mask
    levels = found * np.uint8(255) if probability is None else (probability * 255).round().astype(np.uint8)
    if truth.known is not None:
        levels *= truth.known
    return ImageScore(
        name,
        category,
        objects.attributes(truth),
        Tally.of(predicted, truth),
        _class_tallies(predicted, truth),
        *surface_distances(found, true),
        structure.measure(levels, true),
        (found, true) if keep_masks else None,
    )


def summarise(scores: Sequence[ImageScore]) -> dict[str, float]:
    tallies = [score.tally for score in scores]
    means = {
        "dice_per_image": [each.pixels.scores()["dice"] for each in tallies],
        "jaccard_per_image": [each.pixels.scores()["jaccard"] for each in tallies],
        "asd": [score.asd for score in scores],
        "hd95": [score.hd95 for score in scores],
        **{key: [getattr(score.structure, key) for score in scores] for key in _STRUCTURE},
    }
    summary = {
        "images": len(scores),
        **tally.summarise(tallies),
        **{key: float(np.mean(values)) for key, values in means.items()},
        "e_max": min(float(np.mean([score.structure.e_curve for score in scores], axis=0).max()), 1.0),
    }
    if any(score.classes is not None for score in scores):
        summary["class_accuracy"] = tally.class_accuracy(tallies)
    return summary


def stacked_distances(scores: Sequence[ImageScore]) -> dict[str, float]:
    """The surface distances of all masks as one volume, in name order, as UR-Net's paper seems to take them."""
    pairs = [score.masks for score in sorted(scores, key=lambda score: score.name) if score.masks]
    if not pairs:
        return {}
    asd, hd95 = surface_distances(*(np.stack(masks) for masks in zip(*pairs, strict=True)))
    return {"asd_stacked": asd, "hd95_stacked": hd95}


def by_class(scores: Sequence[ImageScore], class_names: Sequence[str] = ()) -> list[dict[str, Any]]:
    """A row for each class of objects or, where objects have none, for each category of images."""
    if not class_names:
        names = sorted({score.category for score in scores} - {""})
        return [{"class": name, **summarise([s for s in scores if s.category == name])} for name in names]
    rows = []
    for index, name in enumerate(class_names):
        if tallies := [score.classes[index] for score in scores if score.classes and index in score.classes]:
            rows.append({"class": name, "images": len(tallies), **tally.summarise(tallies)})
    return rows


def by_attribute(scores: Sequence[ImageScore]) -> list[dict[str, Any]]:
    groups = {name: [score for score in scores if name in score.attributes] for name in objects.ATTRIBUTES}
    return [{"attribute": name, **summarise(group)} for name, group in groups.items() if group]


def _class_tallies(predicted: Annotation, truth: Annotation) -> dict[int, Tally] | None:
    if predicted.classes is None or truth.classes is None:
        return None
    return {
        int(index): Tally.of(predicted.keep(predicted.classes == index), truth.keep(truth.classes == index))
        for index in np.union1d(predicted.classes, truth.classes)
    }
