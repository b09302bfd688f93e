"""Every score of one image, and their summary over many: the keys of metrics.json."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from microseg_jax.annotation import Annotation
from microseg_jax.metrics import objects, structure
from microseg_jax.metrics.overlap import Confusion, precision_recall_f1
from microseg_jax.metrics.surface import surface_distances


@dataclasses.dataclass(frozen=True)
class ImageScore:
    name: str
    class_name: str
    attributes: list[str]
    pixels: Confusion
    objects: objects.Matches
    asd: float
    hd95: float
    structure: structure.Structure
    masks: tuple[np.ndarray, np.ndarray] | None  # Prediction and truth, kept only for the stacked distances.

    def row(self) -> dict[str, Any]:
        scores = {key: value for key, value in summarise([self]).items() if not key.endswith(_ONLY_FOR_SETS)}
        counts = {**self.pixels._asdict(), "objects": self.objects.predicted, "true_objects": self.objects.true}
        return {
            "image": self.name,
            "class": self.class_name,
            **scores,
            **counts,
            "attributes": " ".join(self.attributes),
        }


_ONLY_FOR_SETS = ("images", "_per_image")


def score_image(
    name: str,
    predicted: Annotation,
    truth: Annotation,
    probability: np.ndarray | None = None,
    category: str = "",
    keep_masks: bool = False,
) -> ImageScore:
    """The structure measures read `probability` [H,W] where there is one, and else the predicted mask."""
    found, true = predicted.mask, truth.mask
    levels = found * np.uint8(255) if probability is None else (probability * 255).round().astype(np.uint8)
    return ImageScore(
        name,
        category,
        objects.attributes(truth.instances),
        Confusion.of(found, true),
        objects.match(predicted.instances, truth.instances),
        *surface_distances(found, true),
        structure.measure(levels, true),
        (found, true) if keep_masks else None,
    )


def summarise(scores: Sequence[ImageScore]) -> dict[str, float]:
    matched, predicted, true = np.sum([score.objects for score in scores], axis=0).tolist()
    object_scores = precision_recall_f1(matched, predicted - matched, true - matched)
    means = {
        "dice_per_image": [score.pixels.scores()["dice"] for score in scores],
        "jaccard_per_image": [score.pixels.scores()["jaccard"] for score in scores],
        "asd": [score.asd for score in scores],
        "hd95": [score.hd95 for score in scores],
        **{
            key: [getattr(score.structure, key) for score in scores]
            for key in ("s_measure", "f_weighted", "f_mean", "mae", "mdice", "miou")
        },
        "count_error": [abs(score.objects.predicted - score.objects.true) for score in scores],
    }
    return {
        "images": len(scores),
        **Confusion(*np.sum([score.pixels for score in scores], axis=0).tolist()).scores(),
        **{key: float(np.mean(values)) for key, values in means.items()},
        "e_max": min(float(np.mean([score.structure.e_curve for score in scores], axis=0).max()), 1.0),
        **dict(zip(("object_precision", "object_recall", "object_f1"), object_scores, strict=True)),
    }


def stacked_distances(scores: Sequence[ImageScore]) -> dict[str, float]:
    """The surface distances of all masks as one volume, in name order, as UR-Net's paper seems to take them."""
    pairs = [score.masks for score in sorted(scores, key=lambda score: score.name) if score.masks]
    if not pairs:
        return {}
    asd, hd95 = surface_distances(*(np.stack(masks) for masks in zip(*pairs, strict=True)))
    return {"asd_stacked": asd, "hd95_stacked": hd95}


def by_class(scores: Sequence[ImageScore]) -> list[dict[str, Any]]:
    names = sorted({score.class_name for score in scores} - {""})
    return [{"class": name, **summarise([s for s in scores if s.class_name == name])} for name in names]


def by_attribute(scores: Sequence[ImageScore]) -> list[dict[str, Any]]:
    groups = {name: [score for score in scores if name in score.attributes] for name in objects.ATTRIBUTES}
    return [{"attribute": name, **summarise(group)} for name, group in groups.items() if group]
