"""What a run starts from: its data, decoded for the network, and its first weights."""

import dataclasses
from pathlib import Path

from microseg_jax import config as configuration
from microseg_jax import console, files
from microseg_jax.config import Config
from microseg_jax.data import cache, store
from microseg_jax.data.frames import Dataset
from microseg_jax.data.preprocess import View
from microseg_jax.errors import UserError
from microseg_jax.models import pretrained, variables
from microseg_jax.tfds_builders import prepare
from microseg_jax.training.step import Experiment

_SPLITS = ("train", "validation")
_SMALLEST_OBJECT, _ROOMY_OBJECT = 24, 48  # Diameters in pixels, as the network sees them.


def check_fingerprint(config: Config, fingerprint: str) -> None:
    if config["data"]["fingerprint"] not in ("", fingerprint):
        raise UserError(
            f"The files in {config['data']['path']} have changed since this workdir's run began, and so would its "
            "split. Put them back as they were, or train on them in another --workdir."
        )


def resolve_data(config: Config, fingerprint: str) -> Config:
    """Prepares the data, and returns the config with what that settled."""
    dataset = prepare.prepare(config["data"], fingerprint)
    for note in dataset.notes:
        console.say(note)
    if not dataset.object_pixels or not all(dataset.size(split) for split in (*_SPLITS, "test")):
        sizes = ", ".join(f"{dataset.size(split)} {split}" for split in (*_SPLITS, "test"))
        raise UserError(
            f"Too little data to train on ({sizes}). It takes at least three different images with organisms in their "
            "masks, in different groups: one for each split."
        )
    changes: dict[str, object] = {"data.fingerprint": fingerprint}
    if config["data"]["tiles"] == "auto":
        shrunk = dataset.object_share * config["data"]["image_size"]
        tiles = shrunk < min(_SMALLEST_OBJECT, dataset.object_pixels)
        scale = round(min(_ROOMY_OBJECT / dataset.object_pixels, 1.0), 2) if tiles else 1.0
        changes |= {"data.tiles": tiles, "data.scale": scale}
        how = f"tiles at scale {scale}" if tiles else "whole frames"
        console.say(f"Objects are about {dataset.object_pixels:.0f} pixels across: training on {how}.")
    config = configuration.load(config, changes)
    open_stores(config, dataset)
    return config


def open_stores(config: Config, dataset: Dataset) -> dict[str, store.Store]:
    view = View.of(config["data"])

    def make(folder: Path) -> None:
        for split in _SPLITS:
            store.write(folder, dataset, split, view)

    key = files.digest([dataset.fingerprint, dataclasses.astuple(view), store.FORMAT_VERSION])
    folder = cache.cached(f"decoded-{key}", make, config["data"]["cache"])
    return {split: store.Store(folder, split) for split in _SPLITS}


def first_variables(experiment: Experiment) -> variables.Variables:
    config = experiment.config
    source = config["model"]["pretrained"]
    weights = pretrained.locate(experiment.network, source) if source else None
    fresh = variables.initialize(experiment.network, config["data"]["image_size"], config["seed"])
    return pretrained.load_encoder(fresh, weights) if weights else fresh
