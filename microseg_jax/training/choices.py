"""Settles the keys that a config leaves as "auto", from the machine and the data."""

import math
from typing import Any

import jax

from microseg_jax import config as configuration
from microseg_jax import console, models, runtime
from microseg_jax.config import AUTO, Config
from microseg_jax.data.frames import Dataset
from microseg_jax.inference import saved_model
from microseg_jax.models import variables

_SMALLEST_OBJECT, _ROOMY_OBJECT = 24, 48  # Diameters in pixels, as the network sees them.
_EPOCH_STEPS, _STEPS_AN_IMAGE = 500, 30  # At most.
_CPU_EPOCH_GMACS = 2500  # Forward work that two cores train on in about three minutes. A clock would not repeat.


def for_machine(config: Config) -> Config:
    """Settles what needs no data: the input's size and the batch's."""
    frame, tile, batch = (224, 128, 4) if runtime.on_cpu() else (384, 256, 16)
    unit = jax.device_count() * config["train"]["accumulate"]
    size = tile if config["data"]["tiles"] is True else frame
    return _settle(config, {"data.image_size": size, "train.batch_size": math.ceil(batch / unit) * unit})


def for_data(config: Config, dataset: Dataset) -> Config:
    """Settles all the rest, and prints the outcome."""
    if not configuration.automatic(config):
        return config
    if config["data"]["tiles"] == AUTO:
        shrunk = dataset.object_share * for_machine(config)["data"]["image_size"]
        tiles = shrunk < min(_SMALLEST_OBJECT, dataset.object_pixels)
        scale = round(min(_ROOMY_OBJECT / dataset.object_pixels, 1.0), 2) if tiles else 1.0
        config = configuration.load(config, {"data.tiles": tiles, "data.scale": scale})
    config = for_machine(config)
    data, network = config["data"], models.build(config["model"])
    steps = min(_EPOCH_STEPS, _STEPS_AN_IMAGE * dataset.size("train"))
    if runtime.on_cpu():
        work = variables.measure(network, data["image_size"])["gmacs"] * config["train"]["batch_size"]
        steps = math.ceil(_CPU_EPOCH_GMACS / work) if work * steps > _CPU_EPOCH_GMACS else steps
    has_imagenet = hasattr(network, "encoder") and bool(network.encoder.imagenet)
    start = saved_model.BUNDLED if config["model"]["encoder"] == saved_model.BUNDLED_ENCODER else has_imagenet
    config = _settle(config, {"train.steps_per_epoch": steps, "model.pretrained": start})

    view = f"tiles at scale {data['scale']}" if data["tiles"] else "whole frames"
    model = " on ".join(filter(None, (config["model"]["name"], config["model"]["encoder"])))
    console.say(
        f"Objects are about {dataset.object_pixels:.0f} pixels across: training on {view}, as {data['image_size']}x"
        f"{data['image_size']} pixels in batches of {config['train']['batch_size']}. "
        f"Network: {model}. Loss: {config['loss']}."
    )
    return config


def _settle(config: Config, choices: dict[str, Any]) -> Config:
    open_keys = configuration.automatic(config)
    return configuration.load(config, {key: value for key, value in choices.items() if key in open_keys})
