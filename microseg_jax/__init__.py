"""Finds microorganisms in microscope images, with UR-Net and TVNet in JAX."""

import pkgutil
from pathlib import Path
from typing import Any

# Python run inside a checkout finds this copy first, whose `configs` and `tfds_builders` lie beside it.
if not Path(__file__).with_name("configs").is_dir():
    __path__.append(str(Path(__file__).parents[1]))

# Imported on first use, so that `microseg --help` does not wait for JAX.
_API = {
    "SAMPLE": "microseg_jax.inference.prediction:SAMPLE",
    "Segmenter": "microseg_jax.inference.segmenter:Segmenter",
    "UserError": "microseg_jax.support.errors:UserError",
    "evaluate": "microseg_jax.evaluation.evaluate:evaluate",
    "export": "microseg_jax.inference.export:export",
    "load_config": "microseg_jax.config:load_config",
    "losses": "microseg_jax.losses:",
    "metrics": "microseg_jax.metrics:",
    "models": "microseg_jax.models:",
    "read_image": "microseg_jax.formats.images:read_image",
    "read_planes": "microseg_jax.formats.images:read_planes",
    "sweep": "microseg_jax.training.sweeps:sweep",
    "train": "microseg_jax.training.run:train",
}
__version__ = "0.9.0"
__all__ = list(_API)


def __getattr__(name: str) -> Any:
    if name not in _API:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return pkgutil.resolve_name(_API[name])


def __dir__() -> list[str]:
    return __all__
