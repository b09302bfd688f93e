"""A run's data: checked, and decoded for the network."""

import dataclasses
from collections.abc import Collection
from pathlib import Path

from microseg_jax.datasets import cache, store
from microseg_jax.datasets.frames import Dataset
from microseg_jax.datasets.splits import SPLITS
from microseg_jax.formats.view import View
from microseg_jax.settings import Settings
from microseg_jax.support import console, files
from microseg_jax.support.errors import UserError

_DECODED = ("train", "validation")


def check_fingerprint(config: Settings, fingerprint: str) -> None:
    if config.data.fingerprint not in ("", fingerprint):
        raise UserError(
            f"The files in {config.data.path or config.data.images} have changed since this workdir's run began, "
            "and so would its split. Put them back as they were, or train on them in another --workdir."
        )


def check_dataset(dataset: Dataset) -> None:
    for note in dataset.notes:
        console.say(note)
    if not dataset.objects.diameter or not all(dataset.size(split) for split in SPLITS):
        sizes = ", ".join(f"{dataset.size(split)} {split}" for split in SPLITS)
        raise UserError(
            f"Too little data to train on ({sizes}). It takes at least three different images with organisms in their "
            "masks, in different groups: one for each split."
        )


def without_seen(dataset: Dataset, seen: Collection[str]) -> Dataset:
    """Drops the held-out images that the starting model was trained on, whose marks are in `seen`, and says so."""
    unseen = dataset.without_held_out(seen)
    for split in SPLITS:
        if not unseen.size(split):
            raise UserError(
                f"The starting model was trained on every {split} image, so scores would flatter. "
                "Add images, or start from ImageNet with --config.model.pretrained=True."
            )
        if lost := dataset.size(split) - unseen.size(split):
            console.say(f"The starting model was trained on {lost} of the {split} images; they are left out.")
    return unseen


def open_stores(config: Settings, dataset: Dataset) -> dict[str, store.Store]:
    view = View.of(config.data)

    def make(folder: Path) -> None:
        for split in _DECODED:
            store.write(folder, dataset, split, view)

    key = files.digest([dataset.key, dataclasses.astuple(view), store.FORMAT_VERSION])
    folder = cache.cached(f"decoded-{key}", make, config.data.cache)
    return {split: store.Store(folder, split) for split in _DECODED}
