"""Loads a config, lays the command line's overrides over it, and checks it into `Settings`."""

import copy
import functools
import inspect
import operator
import pkgutil
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import pydantic
from ml_collections import ConfigDict, FieldReference

from microseg_jax import configs, trust
from microseg_jax.configs import base
from microseg_jax.settings import Settings
from microseg_jax.support import files, plugins
from microseg_jax.support.errors import UserError, unknown
from microseg_jax.support.nested import flatten

type Source = str | Path | Mapping[str, Any] | ConfigDict | Settings

AUTO = "auto"
_MAY_BE_AUTO = (
    *("task", "augment.paste", "data.tiles", "data.scale", "data.octaves", "data.image_size"),
    *("model.encoder", "model.pretrained", "train.encoder_rate", "train.frozen"),
    *("train.batch_size", "train.steps_per_epoch"),
)
# Sections whose keys belong to the model, loss or dataset that reads them, and are checked there.
_OPEN = ("model.", "objective.", "data.options.", "train.optimizer_options.")
_DEFAULTS = dict(flatten(base.get_config().to_dict()))


def load(source: Source, overrides: Mapping[str, Any] | None = None, trust_code: bool = False) -> Settings:
    """`source` is a shipped config's name, a .py file with `get_config()`, a config.json, or a config itself."""
    if _is_stored(source):
        settings = load(read_stored(str(source)), overrides)
        if not trust_code:
            trust.refuse(str(source), trust.foreign(as_dict(settings)), named=overrides)
        return settings
    config, changes = base.get_config().to_dict(), dict(flatten(overrides or {}))
    for key, value in (*flatten(_plain(source, changes)), *changes.items()):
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


def load_config(source: Source, trust_code: bool = False) -> ConfigDict:
    """A config to change and pass to `train`. Keys that `get_ref` has linked stay linked.

    Args:
        source: a shipped config's name, a .py file with `get_config()`, or a run's config.json. In "file.py:text",
            `get_config` is given the text.
        trust_code: accept a config.json that names code outside this package.

    Example:
        >>> import microseg_jax as ms
        >>> config = ms.load_config("demo")
        >>> config.train.epochs = 4
        >>> config.model.name
        'urnet'
    """
    config = editable(source)
    settings = load(source if _is_stored(source) else config, trust_code=trust_code)
    whole = ConfigDict(as_dict(settings), type_safe=False)
    for key, reference in _references(config):
        *sections, last = key.split(".")
        section = functools.reduce(operator.getitem, sections, whole)
        del section[last]
        section[last] = reference
    return whole


def editable(source: Source) -> ConfigDict:
    """The source's own keys, unchecked and not vouched for. A file's `get_config` runs anew."""
    if _is_stored(source):
        source = load(read_stored(str(source)))
    given = _run_file(str(source)) if isinstance(source, str | Path) else source
    if isinstance(given, ConfigDict):
        return copy.deepcopy(given)
    return ConfigDict(as_dict(given if isinstance(given, Settings) else load(given)), type_safe=False)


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
    """A run that is older than a key keeps what it was trained with."""
    keys = dict(flatten(stored))
    if not keys.get("data.fingerprint"):
        return stored
    earlier = {"model.pooling": False} if keys.get("model.name") == "tvnet" else {}
    return earlier | {"data.near_copies_together": False} | keys


def for_new_run(settings: Settings) -> Settings:
    """It has seen no data yet. It spells out TVNet's pooling, or `migrated` would take it for an older run."""
    return with_pooling(load(settings, {"data.fingerprint": ""}), True)


def with_pooling(settings: Settings, pooling: bool) -> Settings:
    """Changes only a TVNet whose config leaves that key out."""
    is_unsaid = settings.model.name == "tvnet" and "pooling" not in settings.model.options
    return load(settings, {"model.pooling": pooling}) if is_unsaid else settings


def shipped() -> list[str]:
    return [module.name for module in pkgutil.iter_modules(configs.__path__) if module.name != "base"]


def _is_stored(source: Source) -> bool:
    return isinstance(source, str | Path) and str(source).endswith(".json")


def _plain(source: Source, changes: Mapping[str, Any]) -> Mapping[str, Any]:
    """The source's values, once what is linked to the `changes` has followed them."""
    if isinstance(source, Settings):
        return as_dict(source)
    if isinstance(source, Mapping):
        return source
    config = editable(source)
    for key, reference in _references(config):
        if key in changes:
            reference.set(changes[key], type_safe=False)
    try:
        return config.to_dict()
    except TypeError as error:
        raise UserError(f"A linked config key cannot be worked out: {error}. Link it to a number.") from error


def _references(config: ConfigDict, prefix: str = "") -> Iterator[tuple[str, FieldReference]]:
    for key, value in config.items(preserve_field_references=True):
        if isinstance(value, FieldReference):
            yield prefix + key, value
        elif isinstance(value, ConfigDict):
            yield from _references(value, f"{prefix}{key}.")


def _run_file(source: str) -> Any:
    name, *argument = re.split(r"(?<=\.py):", source, maxsplit=1)
    if not name.endswith(".py"):
        if name not in shipped():
            raise unknown("config", name, shipped())
        return pkgutil.resolve_name(f"{configs.__name__}.{name}:get_config")()
    get_config = plugins.resolve("config", f"{name}:get_config", {})
    try:
        inspect.signature(get_config).bind(*argument)
    except TypeError as error:
        raise UserError(f"Cannot call get_config in {name}: {error}. Its argument follows a colon.") from error
    try:
        return get_config(*argument)
    except (AttributeError, KeyError) as error:
        raise UserError(f"The config {name} uses a key that does not exist: {error}") from error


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
