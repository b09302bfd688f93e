"""Settles the keys that a config leaves as "auto", from the machine and the data."""

import math
from typing import Any

import flax.linen as nn
import jax

from microseg_jax import config, models
from microseg_jax.datasets.frames import Dataset
from microseg_jax.datasets.sizes import ObjectSizes
from microseg_jax.inference import saved_model
from microseg_jax.models import registry, variables
from microseg_jax.settings import Model, Settings
from microseg_jax.support import console, files, runtime
from microseg_jax.training import first_weights

# In pixels, as the network sees the typical object: two diameters, and a width.
_SMALLEST_OBJECT, _ROOMY_OBJECT, _NARROWEST = 24, 48, 8
_WORTH_ENLARGING, _MAX_SCALE = 1.2, 3.0
_PASTED = 0.5
_EPOCH_STEPS, _OBJECTS_AN_IMAGE = 2000, 15  # At most; and in what counts as one image.
_STEPS_FOR_ONE = 90  # Of an epoch on one image.
_ENCODER = {"model.encoder": saved_model.BUNDLED_ENCODER}
# Of that encoder: the first two stages, which then need no gradient, and the matrices that hold most of its weights.
_COSTLY = ("encoder/patches_[01]/*", "encoder/blocks_[01]_*", "encoder/*/fc?/kernel")
_ENCODER_RATE, _RATE_OF_THE_REST = 0.1, 0.5
_OCTAVES = 3.0
# Forward work that two cores train on in a few minutes. A clock would not repeat.
_CPU_EPOCH_GMACS = {"masks": 2500, "objects": 4200}


def for_machine(settings: Settings) -> Settings:
    """Settles what needs no data: the input's size and the batch's, and an encoder if none is chosen yet."""
    frame, tile, batch = (224, 128, 4) if runtime.on_cpu() else (384, 256, 16)
    unit = jax.device_count() * settings.train.accumulate
    size = tile if settings.data.tiles else frame
    sizes = {"data.image_size": size, "train.batch_size": math.ceil(batch / unit) * unit}
    return _settle(settings, sizes | _ENCODER)


def for_checking(settings: Settings) -> Settings:
    """A guess at the outcome. Changes to the objective may name the entries of any task that the data could ask for."""
    if settings.objective and registry.takes_heads(settings.model):
        settings = _settle(settings, {"task": "objects", "data.tiles": True})
        settings = _settle(settings, {"data.octaves": _OCTAVES if settings.data.tiles else 0.0})
    return for_machine(settings)


def for_data(settings: Settings, dataset: Dataset) -> Settings:
    """Settles all the rest, and prints the outcome."""
    if not settings.automatic:
        return settings
    sizes = dataset.objects
    separate = dataset.separates_objects and registry.takes_heads(settings.model)
    settings = _settle(settings, {"task": "objects" if separate else "masks"})
    crosses = settings.task == "objects" and sizes.are_long
    settings = _settle(settings, {"augment.paste": _PASTED if crosses else 0.0})
    settings = _with_start(_settle(settings, _ENCODER))
    start = _local_start(settings.model)
    settings = for_machine(_with_view(_with_freezing(settings, start), sizes, start))
    settings = _settle(settings, {"train.steps_per_epoch": _steps(settings, models.build(settings.model), dataset)})
    console.say(_described(settings, sizes))
    return settings


def _with_start(settings: Settings) -> Settings:
    if settings.model.encoder == saved_model.BUNDLED_ENCODER:
        return _settle(settings, {"model.pretrained": saved_model.BUNDLED})
    network = models.build(settings.model)
    return _settle(settings, {"model.pretrained": hasattr(network, "encoder") and bool(network.encoder.imagenet)})


def _with_freezing(settings: Settings, start: Settings | None) -> Settings:
    """A CPU adapts only a small part of an encoder that knows micrographs already."""
    freezes = runtime.on_cpu() and settings.model.encoder == saved_model.BUNDLED_ENCODER and start is not None
    settings = _settle(settings, {"train.frozen": _COSTLY if freezes else ()})
    rate = _RATE_OF_THE_REST if settings.train.frozen == _COSTLY else _ENCODER_RATE
    return _settle(settings, {"train.encoder_rate": rate})


def _local_start(model: Model) -> Settings | None:
    """The settings of the saved model that the run starts from, if that is on this machine."""
    saved = None if files.is_remote(str(model.pretrained)) else first_weights.saved_source(model)
    return saved.spec.settings if saved else None


def _with_view(settings: Settings, sizes: ObjectSizes, start: Settings | None) -> Settings:
    """Objects are learned at any scale, if they can be. Otherwise whole frames, where those show enough, or tiles."""
    scale = _scale(sizes, settings.task)
    in_whole_frame = sizes.share * for_machine(settings).data.image_size
    too_small = in_whole_frame < min(_SMALLEST_OBJECT, sizes.diameter * scale)
    scale_is_given = settings.data.scale != 1  # It applies to tiles alone, so giving one asks for them.
    # A short run could not learn to find a scale, so its first weights must know how.
    start_zooms = start is not None and start.data.zooms and start.model.name == settings.model.name
    zooms = settings.task == "objects" and "data.scale" in settings.automatic and start_zooms
    settings = _settle(settings, {"data.tiles": scale_is_given or too_small or zooms})
    settings = _settle(settings, {"data.octaves": _OCTAVES if zooms and settings.data.tiles else 0.0})
    return _settle(settings, {"data.scale": scale if settings.data.tiles else 1.0})


def _scale(sizes: ObjectSizes, task: str) -> float:
    """Brings the typical object to a size that tiles hold, and leaves it wide enough to outline."""
    diameter = min(sizes.diameter, _ROOMY_OBJECT)
    if task == "objects":  # The lines between neighbours need room too.
        diameter = max(diameter, _SMALLEST_OBJECT)
    scale = min(max(diameter / sizes.diameter, _NARROWEST / sizes.width), _MAX_SCALE)
    return 1.0 if 1 < scale < _WORTH_ENLARGING else round(scale, 2)


def _steps(settings: Settings, network: nn.Module, dataset: Dataset) -> int:
    """Of an epoch. One dense frame has as much to teach as many sparse ones, and each further one adds less."""
    examples = dataset.size("train") * max(dataset.objects.in_a_frame / _OBJECTS_AN_IMAGE, 1)
    steps = min(_EPOCH_STEPS, round(_STEPS_FOR_ONE * math.sqrt(examples)))
    if not runtime.on_cpu():
        return steps
    work = variables.measure(network, settings.data.image_size)["gmacs"] * settings.train.batch_size
    return min(steps, math.ceil(_CPU_EPOCH_GMACS[settings.task] / work)) if work else steps


def _described(settings: Settings, sizes: ObjectSizes) -> str:
    data, model = settings.data, " on ".join(filter(None, (settings.model.name, settings.model.encoder)))
    tiles = "tiles at each image's own scale" if data.zooms else f"tiles at scale {data.scale}"
    view = tiles if data.tiles else "whole frames"
    touching = "are told apart" if settings.task == "objects" else "count as one"
    return (
        f"Objects are about {sizes.diameter:.0f} pixels across: training on {view}, as {data.image_size}x"
        f"{data.image_size} pixels in batches of {settings.train.batch_size}. "
        f"Network: {model}. Loss: {settings.loss}. Objects that touch {touching}."
    )


def _settle(settings: Settings, choices: dict[str, Any]) -> Settings:
    open_keys = settings.automatic
    return config.load(settings, {key: value for key, value in choices.items() if key in open_keys})
