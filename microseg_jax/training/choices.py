"""Settles the keys that a config leaves as "auto", from the machine and the data."""

import math
from typing import Any

import jax

from microseg_jax import config as configuration
from microseg_jax import models
from microseg_jax.datasets.frames import Dataset
from microseg_jax.inference import saved_model
from microseg_jax.models import variables
from microseg_jax.settings import Settings
from microseg_jax.support import console, runtime

_SMALLEST_OBJECT, _ROOMY_OBJECT = 24, 48  # Diameters in pixels, as the network sees them.
_EPOCH_STEPS, _STEPS_AN_IMAGE = 500, 30  # At most.
_CPU_EPOCH_GMACS = 2500  # Forward work that two cores train on in about three minutes. A clock would not repeat.


def for_machine(config: Settings) -> Settings:
    """Settles what needs no data: the input's size and the batch's."""
    frame, tile, batch = (224, 128, 4) if runtime.on_cpu() else (384, 256, 16)
    unit = jax.device_count() * config.train.accumulate
    size = tile if config.data.tiles else frame
    return _settle(config, {"data.image_size": size, "train.batch_size": math.ceil(batch / unit) * unit})


def for_data(config: Settings, dataset: Dataset) -> Settings:
    """Settles all the rest, and prints the outcome."""
    if not config.automatic:
        return config
    sizes = dataset.objects
    shrunk = sizes.share * for_machine(config).data.image_size
    # A scale applies to tiles alone, so giving one asks for them.
    tiles = config.data.scale != 1 or shrunk < min(_SMALLEST_OBJECT, sizes.diameter)
    config = _settle(config, {"data.tiles": tiles})
    scale = round(min(_ROOMY_OBJECT / sizes.diameter, 1.0), 2) if config.data.tiles else 1.0
    config = _settle(config, {"data.scale": scale})
    config = for_machine(config)
    data, network = config.data, models.build(config.model)
    steps = min(_EPOCH_STEPS, _STEPS_AN_IMAGE * dataset.size("train"))
    if runtime.on_cpu():
        work = variables.measure(network, data.image_size)["gmacs"] * config.train.batch_size
        steps = math.ceil(_CPU_EPOCH_GMACS / work) if work * steps > _CPU_EPOCH_GMACS else steps
    has_imagenet = hasattr(network, "encoder") and bool(network.encoder.imagenet)
    start = saved_model.BUNDLED if config.model.encoder == saved_model.BUNDLED_ENCODER else has_imagenet
    config = _settle(config, {"train.steps_per_epoch": steps, "model.pretrained": start})

    view = f"tiles at scale {data.scale}" if data.tiles else "whole frames"
    model = " on ".join(filter(None, (config.model.name, config.model.encoder)))
    console.say(
        f"Objects are about {sizes.diameter:.0f} pixels across: training on {view}, as {data.image_size}x"
        f"{data.image_size} pixels in batches of {config.train.batch_size}. "
        f"Network: {model}. Loss: {config.loss}."
    )
    return config


def _settle(config: Settings, choices: dict[str, Any]) -> Settings:
    open_keys = config.automatic
    return configuration.load(config, {key: value for key, value in choices.items() if key in open_keys})
