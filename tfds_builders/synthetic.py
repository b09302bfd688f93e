"""Drawn images, for the demos and the tests."""

import functools
from collections.abc import Iterator, Mapping
from typing import Any

import imagecodecs
import numpy as np
import tensorflow_datasets as tfds
from microseg_jax.tfds_builders import drawing, micrographs
from microseg_jax.tfds_builders.base import Builder

from microseg_jax.annotation import Annotation
from microseg_jax.datasets import likeness
from microseg_jax.datasets.frames import Facts
from microseg_jax.datasets.records import Contents, Labelled
from microseg_jax.support.errors import unknown

_FORMS = {
    "pond": (drawing.pond, 96, 128),
    "frames": (drawing.smear, 516, 772),
    "microbes": (micrographs.microbes, 320, 320),
    "chips": (micrographs.in_chips, 320, 320),
    "shells": (micrographs.shells, 320, 320),
    "debris": (micrographs.debris, 176, 176),
}
_HELD_OUT, _MOST_MICROBES_HELD_OUT = 0.15, 40  # Those are drawn by the thousand, to train on.


class Synthetic(Builder):
    """Synthetic organisms among debris: large ones ("pond"), tiny ones in large "frames", or packed "microbes"."""

    CREDIT = "Synthetic images: their scores are no evidence of accuracy on real ones."

    @classmethod
    def options(cls, form: str = "pond", count: int = 200, height: int = 0, width: int = 0) -> dict[str, Any]:
        if form not in _FORMS:
            raise unknown("data.options.form", form, _FORMS)
        return {"form": form, "count": count, "height": height or _FORMS[form][1], "width": width or _FORMS[form][2]}

    def contents(self, dl_manager: tfds.download.DownloadManager) -> Contents:
        options = self.options(**self.settings.options)
        jobs = [functools.partial(self._draw, number, options) for number in range(options["count"])]
        held_out = max(round(_HELD_OUT * len(jobs)), 1)
        if is_microbes := options["form"] not in ("pond", "frames"):
            held_out = min(held_out, _MOST_MICROBES_HELD_OUT)
        splits = {"test": jobs[:held_out], "validation": jobs[held_out : 2 * held_out], "train": jobs[2 * held_out :]}
        return Contents(splits, {"separates_objects": is_microbes})

    def _draw(self, number: int, options: Mapping[str, Any]) -> Iterator[Labelled]:
        random = np.random.default_rng([self.settings.split_seed, number])
        image, labels = _FORMS[options["form"]][0](random, options["height"], options["width"])
        facts = Facts(f"synthetic-{number:04}.jpg", likeness.mark(image), declared=number, related=number)
        truth = Annotation.of_mask(labels) if labels.dtype == bool else Annotation.of_labels(labels)
        yield Labelled.measured(facts, bytes(imagecodecs.jpeg_encode(image, level=95)), truth)
