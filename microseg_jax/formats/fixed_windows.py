"""The intensity rule of models from version 0.2.0: the values shown as black and white, for "integer" or "float"."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from microseg_jax.formats import levels

# Each pair is where a picture starts to be unlike the training data, and where it plainly is.
_OVERSHOOT = (0.0, 0.25)  # Beyond black or white, in window widths.
_FAINT = (1 / 16, 1 / 24)  # The brightest value, in window widths. 12 bits reach a sixteenth of 16 bits.
_OTHER_UNITS = (1 / 500, 1 / 1000)  # The same, for a number type that the model never saw.
_CONTRAST = (10, 20)  # In noise deviations. A blank frame is faint in any dataset.


def stored(rule: Mapping[str, Any], pixels: np.ndarray) -> tuple[float, float] | None:
    """The rule's window for these pixels, if it has any."""
    window = rule.get(_kind(pixels)) or rule.get("integer") or rule.get("float")
    return (window[0], window[1]) if window else None


def misfit(rule: Mapping[str, Any], window: tuple[float, float], pixels: np.ndarray, found: levels.Levels) -> float:
    """From 0 for a picture that could be one of the training data, to 1 for one that is on another scale."""
    black, white = window
    width = white - black
    overshoot = _ramp(max(found.high - white, black - found.low) / width, _OVERSHOOT)
    if found.high - black >= _FAINT[0] * width:
        return overshoot
    reach = (levels.extremes(pixels)[1] - black) / width
    contrast = _ramp(found.span / found.noise, _CONTRAST) if found.noise else float(found.span > 0)
    other_units = 0.0 if _kind(pixels) in rule else _ramp(reach, _OTHER_UNITS)
    return max(overshoot, _ramp(reach, _FAINT) * contrast, other_units)


def _kind(pixels: np.ndarray) -> str:
    return "float" if pixels.dtype.kind == "f" else "integer"


def _ramp(value: float, ends: tuple[float, float]) -> float:
    return float(np.clip((value - ends[0]) / (ends[1] - ends[0]), 0, 1))
