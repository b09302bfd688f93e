"""report.html of `train` and `evaluate`."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from microseg_jax.formats.view import resize
from microseg_jax.metrics import scores
from microseg_jax.metrics.overlap import Confusion
from microseg_jax.reporting import pages, pictures, plots, published
from microseg_jax.settings import Settings

_GROUPS = {
    "Pixels": ("dice", "jaccard", "precision", "recall", "accuracy", "dice_per_image", "jaccard_per_image"),
    "Outlines, in pixels": ("asd", "hd95", "asd_stacked", "hd95_stacked"),
    "Objects": ("object_f1", "object_precision", "object_recall", "count_error"),
    "Structure": ("s_measure", "e_max", "f_weighted", "f_mean", "mae", "mdice", "miou"),
}
_BREAKDOWN = ("class", "attribute", "images", "dice", "dice_per_image", "mdice", "s_measure", "hd95", "object_f1")


@dataclasses.dataclass(frozen=True)
class Example:
    name: str
    dice: float
    image: str
    errors: str
    uncertainty: str

    @classmethod
    def draw(
        cls, name: str, rgb: np.ndarray, truth: np.ndarray, predicted: np.ndarray, uncertainty: np.ndarray
    ) -> "Example":
        small = resize(rgb, pictures.thumbnail_shape(*truth.shape))
        views = small, pictures.errors(small, truth, predicted), pictures.heat(uncertainty)
        embedded = (pictures.data_uri(pictures.jpeg(Image.fromarray(view))) for view in views)
        return cls(name, Confusion.of(predicted, truth).scores()["dice"], *embedded)


@dataclasses.dataclass(frozen=True)
class Results:
    split: str
    metrics: dict[str, float]
    scores: Sequence[scores.ImageScore]
    best: Sequence[Example]
    worst: Sequence[Example]


def render(config: Settings, credit: str, results: Results, **training: Any) -> str:
    """`training` holds "history", "best_epoch" and "seconds" if the page is about a run."""
    history = training.get("history", [])
    charts = []
    if history:
        losses = {
            key.removeprefix("loss/"): [[line[key] for line in history]] for key in history[0] if key.startswith("loss")
        }
        validation = {key: [[line[f"validation/{key}"] for line in history]] for key in ("dice", "precision", "recall")}
        charts = [plots.curves("Training loss and its terms", losses), plots.curves("Validation", validation)]
    breakdowns = {"By class": scores.by_class(results.scores), "By attribute": scores.by_attribute(results.scores)}
    return pages.render(
        "run.html",
        config=config,
        config_text=config.model_dump_json(indent=2),
        credit=credit,
        results=results,
        training=training,
        charts=charts,
        groups={
            title: {k: results.metrics[k] for k in keys if k in results.metrics} for title, keys in _GROUPS.items()
        },
        paper=published.beside(config.score.paper, {"This model": results.metrics}),
        breakdowns={
            title: [{k: row[k] for k in _BREAKDOWN if k in row} for row in rows] for title, rows in breakdowns.items()
        },
    )
