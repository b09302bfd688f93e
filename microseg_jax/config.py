"""Loads a config, lays the command line's overrides over it, and checks it into `Settings`."""

import ast
import copy
import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeAlias

import pydantic
from ml_collections import ConfigDict

from microseg_jax import configs, trust
from microseg_jax.configs import base
from microseg_jax.settings import Settings
from microseg_jax.support import files, plugins
from microseg_jax.support.errors import UserError, unknown
from microseg_jax.support.nested import flatten

Source: TypeAlias = str | Path | Mapping[str, Any] | ConfigDict | Settings

AUTO = "auto"
_MAY_BE_AUTO = (
    *("task", "augment.paste", "data.tiles", "data.scale", "data.image_size"),
    *("model.pretrained", "train.batch_size", "train.steps_per_epoch"),
)
# Sections whose keys belong to the model, loss or dataset that reads them, and are checked there.
_OPEN = ("model.", "objective.", "data.options.")
_DEFAULTS = dict(flatten(base.get_config().to_dict()))


def load(source: Source, overrides: Mapping[str, Any] | None = None, trust_code: bool = False) -> Settings:
    """`source` is a shipped config's name, a .py file with `get_config()`, a config.json, or a config itself."""
    if isinstance(source, str | Path) and str(source).endswith(".json"):
        settings = load(read_stored(source), overrides)
        if not trust_code:
            trust.refuse(source, trust.foreign(as_dict(settings)), named=overrides)
        return settings
    config = base.get_config().to_dict()
    for key, value in (*flatten(_plain(source)), *flatten(overrides or {})):
        _set(config, key, copy.deepcopy(value))
    data = config["data"]
    if data["name"] == "synthetic" and (data["path"] or data["images"]):  # A demo's recipe on the user's own images.
        data.update(name="image_folder", options={})
    automatic = {key for key, value in flatten(config) if key in _MAY_BE_AUTO and value == AUTO}
    for key in automatic:
        _set(config, key, _DEFAULTS[key])
    try:
        return Settings.model_validate(config | {"automatic": automatic})
    except pydantic.ValidationError as error:
        raise _explained(error) from error


def load_config(source: str, trust_code: bool = False) -> ConfigDict:
    """A config to change and pass to `train`.

    Args:
        source: a shipped config's name, a .py file with `get_config()`, or a run's config.json.
        trust_code: accept a config.json that names code outside this package.

    Example:
        >>> import microseg_jax as ms
        >>> config = ms.load_config("demo")
        >>> config.train.epochs = 4
        >>> config.model.name
        'urnet'
    """
    return ConfigDict(as_dict(load(source, trust_code=trust_code)), type_safe=False)


def as_dict(settings: Settings) -> dict[str, Any]:
    """Plain data, as in config.json."""
    config = settings.model_dump()
    for key in settings.automatic:
        _set(config, key, AUTO)
    return config


def read_stored(path: files.PathLike) -> dict[str, Any]:
    """A config.json as data. Nothing in it is vouched for."""
    try:
        stored = files.read_json(path)
    except (OSError, ValueError) as error:
        raise UserError(f"Cannot read the config {path}: {error}. Restore it, or name another.") from error
    if not isinstance(stored, dict):
        raise UserError(f"The config {path} holds no keys. Restore it, or name another.")
    return migrated(stored)


def migrated(stored: dict[str, Any]) -> dict[str, Any]:
    """A run of 0.2.0 or earlier keeps its split, which let near-copies part."""
    if not dict(flatten(stored)).get("data.fingerprint"):
        return stored
    return {"data.near_copies_together": False} | dict(flatten(stored))


def shipped() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(configs.__path__) if module.name != "base"]


def parse_value(text: str) -> Any:
    """A Python literal, true, false or none in any case, and else the text itself."""
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text


def _plain(source: Source) -> Mapping[str, Any]:
    given = _run_file(str(source)) if isinstance(source, str | Path) else source
    if isinstance(given, Settings):
        return as_dict(given)
    return given.to_dict() if isinstance(given, ConfigDict) else given


def _run_file(name: str) -> Any:
    if name.endswith(".py"):
        try:
            return plugins.resolve("config", f"{name}:get_config", {})()
        except (AttributeError, KeyError) as error:
            raise UserError(f"The config {name} uses a key that does not exist: {error}") from error
    if name not in shipped():
        raise unknown("config", name, shipped())
    return pkgutil.resolve_name(f"{configs.__name__}.{name}:get_config")()


def _set(config: dict[str, Any], key: str, value: Any) -> None:
    if key not in _DEFAULTS and not key.startswith(_OPEN):
        raise unknown("config key", key, [*_DEFAULTS, *(section[:-1] for section in _OPEN)])
    if callable(value):
        raise UserError(f"{key} holds {value!r}. A config is plain data: name code as 'module:name' or 'file.py:name'.")
    *sections, last = key.split(".")
    for section in sections:
        config = config.setdefault(section, {})
        if not isinstance(config, dict):
            raise UserError(f"Unknown config key '{key}': '{section}' is a value, and has no keys.")
    if isinstance(value, str):
        value = plugins.anchored(value)
    config[last] = list(value) if isinstance(value, tuple) else value


def _explained(error: pydantic.ValidationError) -> UserError:
    first = error.errors()[0]
    key = ".".join(map(str, first["loc"][:2]))
    cause = first["msg"].removeprefix("Value error, ").replace("Input should", "It must")
    if key not in _DEFAULTS:  # A rule that spans several keys names them itself.
        return UserError(f"{cause}.")
    remedy = f", or {AUTO!r}" if key in _MAY_BE_AUTO else ""
    return UserError(f"{key} is {first['input']!r}. {cause.partition(', unable')[0]}{remedy}.")
