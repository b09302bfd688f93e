"""Brings pixels of any depth to 8-bit RGB.

A deep picture is scaled by its own levels, so its gain, offset and number type do not matter. Its window is never
narrower than a multiple of its noise, so a blank frame stays flat. A model stores the `Look` of its dataset.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from microseg_jax.formats import fixed_windows, levels, sparse_levels

Rule = Mapping[str, Any]  # The fields of a `Look`, or else `fixed_windows`.

_STRETCH, _SPARSE = "stretch", "sparse"
_EVERY_BYTE = np.arange(256, dtype=np.uint8).reshape(1, -1, 1)
_BLANK_SPAN = 12  # In noise deviations. Noise alone spans about 5.
_ONLY_NOISE = (7, 14)  # Detail, in noise deviations, that is surely noise and that is surely more.
_LEAST_SPAN_LIMITS = (16, 200)  # Narrower makes snow of noise; wider flattens any picture noisier than the dataset's.
_SPARSE_SPAN_LIMIT = 64  # What few pixels show may be dust, so it is trusted only this far.
_SHADING_ROOM = 4  # Shading with no detail on it gets about a quarter of the greys.
_FAULT_MARGIN = 0.5  # In window widths. No lens puts so much light into one pixel and none beside it.
_DISPLAY_SPAN, _DISPLAY_GAIN = 160, 8  # An 8-bit picture is stretched up to this many greys, by this factor at most.


@dataclasses.dataclass(frozen=True)
class Look:
    """How a picture's levels become greys. The defaults suit models that were trained on 8-bit photographs."""

    low_grey: float = 30.0
    high_grey: float = 215.0
    least_span: float = 40.0  # In noise deviations.
    background: float = 0.7  # Where a blank picture lies, from 0 at `low_grey` to 1 at `high_grey`.


_DEEP_LOOK = Look(low_grey=20.0, high_grey=215.0)  # Leaves room for the brightest and darkest 1%.
_DISPLAY_LOOK = Look(low_grey=5.0, high_grey=235.0, least_span=32.0)


def describe(pixels: np.ndarray) -> Any:
    """What `settle` needs to know of one picture: the look that it has by itself, or None if it is blank."""
    pixels = _colours(pixels)
    found = levels.measure(pixels)
    low, high, limit = found.low, found.high, _LEAST_SPAN_LIMITS[1]
    if found.span <= _BLANK_SPAN * found.noise:  # Any objects are too few to move the levels.
        (low, high), limit = levels.extremes(pixels), _SPARSE_SPAN_LIMIT
    if high <= low:
        return None
    span = min((high - low) / found.noise, limit) if found.noise else limit
    greys = (low, high) if pixels.dtype == np.uint8 else (_DEEP_LOOK.low_grey, _DEEP_LOOK.high_grey)
    return [*greys, span, float(np.clip((found.median - low) / (high - low), 0, 1))]


def settle(described: Sequence[Any]) -> Rule:
    """The rule for a dataset, as plain data to store with its model."""
    looks = [Look(*fields) for fields in described if fields]
    looks = [look for look in looks if look.least_span > _BLANK_SPAN] or looks
    if not looks:
        return {}
    typical = Look(*np.median([dataclasses.astuple(look) for look in looks], axis=0))
    # Most pictures with objects should be scaled by their levels, not by their noise.
    least_span = np.clip(np.quantile([look.least_span for look in looks], 0.25), *_LEAST_SPAN_LIMITS)
    settled = dataclasses.replace(
        typical, least_span=least_span, high_grey=max(typical.high_grey, typical.low_grey + 1)
    )
    return {name: round(float(value), 2) for name, value in dataclasses.asdict(settled).items()}


def stretching(rule: Rule) -> Rule:
    """The same rule, but dim 8-bit pictures are stretched as they are for display."""
    look = look_of(rule)
    if look.high_grey - look.low_grey < _DISPLAY_SPAN:  # Deep pictures should then look as those will.
        span = min(_DISPLAY_SPAN, _DISPLAY_GAIN * (look.high_grey - look.low_grey))
        low = look.low_grey * (255 - span) / (255 - (look.high_grey - look.low_grey))
        rule = {**rule, "low_grey": round(low, 2), "high_grey": round(low + span, 2)}
    return {**rule, _STRETCH: True}


def for_sparse_frames(rule: Rule) -> Rule:
    """The same rule, but its window also holds objects that are too few to move the levels."""
    return {**rule, _SPARSE: True}


def stretches(rule: Rule) -> bool:
    return bool(rule.get(_STRETCH))


def is_deep(rule: Rule) -> bool:
    """Whether the rule was settled on pictures deeper than 8 bits."""
    look = look_of(rule)
    return (look.low_grey, look.high_grey) == (_DEEP_LOOK.low_grey, _DEEP_LOOK.high_grey)


def explain(rule: Rule) -> list[str]:
    """A note for the user, where a dataset has deep pictures."""
    if not is_deep(rule):
        return []
    shade = ("dark", "grey", "light")[round(2 * look_of(rule).background)]
    return [f"Intensity: each picture deeper than 8 bits is scaled by its own levels. A blank one stays {shade}."]


def to_rgb(pixels: np.ndarray, rule: Rule) -> np.ndarray:
    """[H,W] or [H,W,C] -> uint8 [H,W,3]. Two channels become red and green; a fourth is taken for alpha."""
    pixels, sparse = _colours(pixels), bool(rule.get(_SPARSE))
    if pixels.dtype == np.uint8:
        return _three_channels(_stretch(pixels, sparse) if stretches(rule) else pixels)
    found = levels.measure(pixels)
    window = _window(pixels, found, look_of(rule), sparse)
    if fixed := fixed_windows.stored(rule, pixels):
        misfit = fixed_windows.misfit(rule, fixed, pixels, found)
        if misfit == 0:
            return _three_channels(_scale(pixels, fixed, 0.0, np.float32))  # To the bit, as the model was trained.
        window = _blend(fixed, window, misfit)
    greys = _scale(pixels, window, found.median)
    _mend_faulty_pixels(greys, pixels, window)
    return _three_channels(greys)


def for_display(pixels: np.ndarray) -> np.ndarray:
    """uint8 [H,W,3] with its contrast stretched for the eye, in overlays and reports."""
    pixels = _colours(pixels)
    if pixels.shape[-1] == 2:  # Two stains, or a stain and bright field, share no scale.
        return _three_channels(np.dstack([_stretch(pixels[..., :1]), _stretch(pixels[..., 1:])]))
    return _three_channels(_stretch(pixels))


def _stretch(pixels: np.ndarray, sparse: bool = True) -> np.ndarray:
    found = levels.measure(pixels)
    if pixels.dtype == np.uint8:
        if found.span >= _DISPLAY_SPAN:
            return pixels
        low, span = _range(pixels, found, sparse)
        wanted = max(span * 255 / _DISPLAY_SPAN, _least_span(found, _DISPLAY_LOOK), 255 / _DISPLAY_GAIN)
        if wanted >= 255:
            return pixels
        black = low * (255 - wanted) / (255 - span)  # Dark pictures stay dark, and light ones light.
        return _scale(pixels, (black, black + wanted), found.median)
    least, greatest = levels.extremes(pixels)
    background = (found.median - least) / (greatest - least) if greatest > least else 0.5
    look = dataclasses.replace(_DISPLAY_LOOK, background=float(np.clip(background, 0, 1)))
    return _scale(pixels, _window(pixels, found, look, sparse), found.median)


def look_of(rule: Rule) -> Look:
    return Look(**{field.name: rule[field.name] for field in dataclasses.fields(Look) if field.name in rule})


def _least_span(found: levels.Levels, look: Look) -> float:
    """Wide enough that neither noise nor bare shading looks like objects."""
    beyond_detail = found.span - _SHADING_ROOM * found.detail
    only_noise = np.interp(found.detail / found.noise, _ONLY_NOISE, (1, 0)) if found.noise else 0
    shading = max(beyond_detail, float(only_noise) * (found.span - found.detail))
    return max(look.least_span * found.noise, _SHADING_ROOM * shading)


def _range(pixels: np.ndarray, found: levels.Levels, sparse: bool) -> tuple[float, float]:
    """The start and the width of the values that must show."""
    low, high = sparse_levels.ends(pixels, found) if sparse else (found.low, found.high)
    return low, high - low


def _window(pixels: np.ndarray, found: levels.Levels, look: Look, sparse: bool) -> tuple[float, float]:
    """The values shown as black and as white."""
    low, needed = _range(pixels, found, sparse)
    span = max(needed, _least_span(found, look))
    if span == 0:  # Flat, with no noise: all that can set a scale is the few pixels that differ.
        least, greatest = levels.extremes(pixels)
        span = greatest - least or abs(found.median) or 1.0
    low -= look.background * (span - needed)
    step = span / (look.high_grey - look.low_grey)
    return low - look.low_grey * step, low + (255 - look.low_grey) * step


def _blend(first: tuple[float, float], second: tuple[float, float], share: float) -> tuple[float, float]:
    """The window whose greys lie `share` of the way from the first's to the second's."""
    gains = np.array([1 - share, share]) / [first[1] - first[0], second[1] - second[0]]
    black = float(np.average([first[0], second[0]], weights=gains))
    return black, black + float(1 / gains.sum())


def _scale(pixels: np.ndarray, window: tuple[float, float], missing: float, precision: type = np.float64) -> np.ndarray:
    """`missing` stands in for NaN and infinity."""
    if pixels.dtype == np.uint8 and pixels.size > _EVERY_BYTE.size:
        table, pixels = _scale(_EVERY_BYTE, window, missing, precision).ravel(), np.ascontiguousarray(pixels)
        return np.frombuffer(bytearray(pixels.data).translate(table.tobytes()), np.uint8).reshape(pixels.shape)
    black, white = window
    scaled = np.empty(pixels.shape, np.uint8)
    for band in levels.bands(pixels):
        with np.errstate(over="ignore"):  # What overflows is white or black.
            values: np.ndarray = pixels[band].astype(precision)
            if pixels.dtype.kind == "f":
                values[~np.isfinite(pixels[band])] = missing
            values -= black
            values *= 255 / (white - black)
        scaled[band] = np.rint(values.clip(0, 255, out=values), out=values)
    return scaled


def _mend_faulty_pixels(greys: np.ndarray, pixels: np.ndarray, window: tuple[float, float]) -> None:
    """Gives a lone hot or dead pixel the grey of its neighbours, in place."""
    margin = _FAULT_MARGIN * (window[1] - window[0])
    least, greatest = np.float64(window[0] - margin), np.float64(window[1] + margin)
    height, width = pixels.shape[:2]
    for band in levels.bands(pixels):
        outside = (pixels[band] < least) | (pixels[band] > greatest)
        rows, columns, channels = np.unravel_index(np.flatnonzero(outside), outside.shape)
        rows = rows + band.start
        steps = np.array([[-1, 1, 0, 0], [0, 0, -1, 1]])[..., None]
        around = greys[(rows + steps[0]).clip(0, height - 1), (columns + steps[1]).clip(0, width - 1), channels]
        lone = (around != greys[rows, columns, channels]).all(axis=0)
        greys[rows[lone], columns[lone], channels[lone]] = around[:, lone].mean(axis=0).round()


def _colours(pixels: np.ndarray) -> np.ndarray:
    pixels = np.atleast_3d(pixels)[..., :3]
    return pixels * np.uint8(255) if pixels.dtype == bool else pixels


def _three_channels(pixels: np.ndarray) -> np.ndarray:
    if pixels.shape[-1] == 1:
        return np.repeat(pixels, 3, axis=-1)
    return pixels if pixels.shape[-1] == 3 else np.pad(pixels, ((0, 0), (0, 0), (0, 1)))
