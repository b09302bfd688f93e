"""The settings that a command's flags ask for."""

from argparse import Namespace
from typing import Any

from microseg_jax import config, trust
from microseg_jax.settings import Data, Settings
from microseg_jax.support import console, files

_DATA_FLAGS = ("images", "masks", "foreground", "unlabelled", "channel", "group")


def data(flags: Namespace) -> Data:
    return config.load({}, _overrides(flags)).data


def named(flags: Namespace) -> Settings:
    """`--config`, or else `default`, with the other flags laid over it."""
    return _started(flags, config.load(flags.config or "default", _overrides(flags), flags.trust_code))


def for_training(flags: Namespace) -> Settings:
    """Without `--config`, a workdir that holds a run goes on with its own."""
    workdir = files.absolute(flags.workdir)
    path, overrides = workdir / "config.json", _overrides(flags)
    if flags.config or not path.exists():
        return named(flags)
    stored = config.load(config.read_stored(path), overrides)
    if not flags.trust_code:
        if stored.data.cache and "data.cache" not in overrides:
            console.say(f"Using your own cache. To use the run's, pass --config.data.cache={stored.data.cache}.")
            stored = config.load(stored, {"data.cache": ""})
        has_weights = (workdir / "model").exists()  # Then the first weights are never fetched.
        found = trust.foreign(config.as_dict(stored))
        trust.refuse(path, [item for item in found if not (has_weights and item[0] == "model.pretrained")], overrides)
    return _started(flags, stored)


def _started(flags: Namespace, settings: Settings) -> Settings:
    """`--start-from` replaces the network with a saved model's, and takes its channel unless one is given."""
    source = getattr(flags, "start_from", None)
    if not source:
        return settings
    from microseg_jax.inference.saved_model import starting_model

    saved, overrides = starting_model(source).spec.settings, _overrides(flags)
    network = {"model": saved.model.model_dump() | {"pretrained": source}}
    if not flags.trust_code:
        vouched = {"named": config.as_dict(settings)} if flags.config else {}
        trust.refuse(f"The model {source}", trust.code(network), overrides | vouched)
    channel = {"data.channel": saved.data.channel} if settings.data.channel is None else {}
    return config.load(config.as_dict(settings) | network, channel | overrides)


def _overrides(flags: Namespace) -> dict[str, Any]:
    overrides = {key: config.parse_value(text) for key, text in flags.overrides.items()}
    given = {name: getattr(flags, name, None) for name in _DATA_FLAGS} | {"path": getattr(flags, "data", None)}
    if given["path"] or given["images"]:  # Either way of naming the data replaces the other.
        overrides |= {"data.path": "", "data.images": "", "data.masks": ""}
    return overrides | {f"data.{key}": value for key, value in given.items() if value not in (None, "")}
