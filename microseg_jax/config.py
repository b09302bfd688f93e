"""Loads a config, lays the command line's overrides over it, and checks its keys and values."""

import ast
import copy
import pkgutil
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from microseg_jax import configs, files, plugins
from microseg_jax.configs import base
from microseg_jax.errors import UserError, unknown

Config = dict[str, Any]  # Plain data, as in config.json.

# Sections whose keys belong to the model, loss or dataset that reads them, and are checked there.
_OPEN = ("model.", "objective.", "data.options.")
_CHOICES = {
    "parallel": ("jit", "pmap"),
    "train.schedule": ("staircase", "cosine"),
    "score.paper": ("", "urnet", "tvnet"),
}
_OTHER_TYPES: dict[str, type] = {"model.pretrained": str, "data.channel": int}
AUTO = "auto"
_MAY_BE_AUTO = ("data.tiles", "data.image_size", "model.pretrained", "train.batch_size", "train.steps_per_epoch")
_POSITIVE = (
    *("data.image_size", "data.scale"),
    *("train.batch_size", "train.accumulate", "train.decay_epochs", "train.learning_rate"),
)


def load(source: str | Mapping[str, Any] | ConfigDict, overrides: Mapping[str, Any] | None = None) -> Config:
    """`source` is a shipped config's name, a .py file with `get_config()`, a config.json, or a config itself."""
    given = _read(str(source)) if isinstance(source, str | Path) else source
    given = given.to_dict() if isinstance(given, ConfigDict) else given
    config = base.get_config().to_dict()
    for key, value in (*flatten(given), *(overrides or {}).items()):
        _set(config, key, copy.deepcopy(value))
    _check(config)
    if config["data"]["path"]:
        config["data"]["path"] = str(files.absolute(config["data"]["path"]))
        if config["data"]["name"] == "synthetic":  # A demo's recipe on the user's own images.
            config["data"].update(name="image_folder", options={})
    return config


def load_config(source: str) -> ConfigDict:
    """A config to change and pass to `train`."""
    return ConfigDict(load(source), type_safe=False)


def automatic(config: Config) -> list[str]:
    """The keys that a run is left to settle for itself."""
    return [key for key, value in flatten(config) if key in _MAY_BE_AUTO and value == AUTO]


def shipped() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(configs.__path__) if module.name != "base"]


def parse_value(text: str) -> Any:
    """A Python literal, true, false or none in any case, and else the text itself."""
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text


def flatten(config: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in config.items():
        if isinstance(value, Mapping):
            yield from flatten(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _read(path: str) -> Any:
    if path.endswith(".json"):
        try:
            return files.read_json(path)
        except (OSError, ValueError) as error:
            raise UserError(f"Cannot read the config {path}: {error}. Restore it, or name another.") from error
    if path.endswith(".py"):
        try:
            return plugins.resolve("config", f"{path}:get_config", {})()
        except (AttributeError, KeyError) as error:
            raise UserError(f"The config {path} uses a key that does not exist: {error}") from error
    if path not in shipped():
        raise unknown("config", path, shipped())
    return pkgutil.resolve_name(f"{configs.__name__}.{path}:get_config")()


_DEFAULTS = dict(flatten(base.get_config().to_dict()))


def _set(config: Config, key: str, value: Any) -> None:
    if isinstance(value, Mapping):
        for inner, item in flatten(value, f"{key}."):
            _set(config, inner, item)
        return
    if key in _DEFAULTS:
        value = _typed(key, value)
    elif not key.startswith(_OPEN):
        raise unknown("config key", key, [*_DEFAULTS, *(section[:-1] for section in _OPEN)])
    if callable(value):
        raise UserError(f"{key} holds {value!r}. A config is plain data: name code as 'module:name' or 'file.py:name'.")
    *sections, last = key.split(".")
    for section in sections:
        config = config.setdefault(section, {})
        if not isinstance(config, dict):
            raise UserError(f"Unknown config key '{key}': '{section}' is a value, and has no keys.")
    config[last] = (
        plugins.anchored(value) if isinstance(value, str) else list(value) if isinstance(value, tuple) else value
    )


def _typed(key: str, value: Any) -> Any:
    default = _DEFAULTS[key]
    if key in _MAY_BE_AUTO and value == AUTO:
        return value
    if key == "model.pretrained" and not value:
        return False
    if isinstance(default, str) and (value is None or isinstance(value, Path) or type(value) is int):
        return "" if value is None else str(value)
    if isinstance(default, bool) and value in (0, 1):
        return bool(value)
    if isinstance(default, float) and type(value) is int:
        return float(value)
    if isinstance(default, list) and isinstance(value, int | list | tuple):
        return [value] if isinstance(value, int) else list(value)
    if type(value) not in (type(default), _OTHER_TYPES.get(key)):
        kind = "an int" if default is None else f"of type {type(default).__name__}, such as {default!r}"
        raise UserError(f"{key} is {value!r}, but must be {kind}{f', or {AUTO!r}' * (key in _MAY_BE_AUTO)}.")
    return value


def _check(config: Config) -> None:
    values = {key: value for key, value in flatten(config) if key in _DEFAULTS}
    for key, value in values.items():
        if key in _CHOICES and value not in _CHOICES[key]:
            raise UserError(f"{key} is {value!r}. Choose from: {', '.join(map(str, _CHOICES[key]))}.")
        if isinstance(value, int | float) and (value < 0 or (key in _POSITIVE and value == 0)):
            raise UserError(f"{key} is {value}, but must be {'above 0' if key in _POSITIVE else '0 or more'}.")
    if values["score.stacked"] and not values["score.size"]:
        raise UserError("score.stacked needs masks of one size. Set score.size, or set score.stacked to False.")
    if (size := values["data.image_size"]) != AUTO and size % 32:
        nearest = max(round(size / 32), 1) * 32
        raise UserError(f"data.image_size is {size}, but must be a multiple of 32, such as {nearest}.")
