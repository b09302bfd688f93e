"""Whether binary masks show light objects on a dark background, or the reverse."""

from collections.abc import Collection, Mapping

import numpy as np

from microseg_jax.formats import clues, mask_values
from microseg_jax.formats.masks import Summary
from microseg_jax.support.console import some
from microseg_jax.support.errors import UserError

# Shares of a mask's outermost pixels that are not dark.
_CLEAR, _LIGHT, _ALL_LIGHT = 0.1, 0.6, 0.98


def is_light(summaries: Collection[Summary]) -> bool:
    return _typical_border(summaries) > _LIGHT and any(len(summary.values) > 1 for summary in summaries)


def light_background(summaries: Collection[Summary]) -> int | None:
    """The lightest value. None for numbers on a background of 0, which only a colour table showed as light."""
    light = max(clues.marks_of(summaries), key=lambda value: mask_values.channels(value).sum(), default=255)
    return None if light < 128 and _typical_border(summaries) < _CLEAR else light


def check(summaries: Mapping[str, Summary], flag: str) -> None:
    """Raises if some masks may be dark on light."""
    if is_light(summaries.values()):
        raise UserError(
            "The masks are light along their borders, so they may show dark objects on a light background. "
            f"If so pass {flag}=dark; if the light parts are the objects, pass {flag}=any."
        )
    odd = [name for name, summary in summaries.items() if summary.border > _ALL_LIGHT and len(summary.values) > 1]
    if odd and _typical_border(summaries.values()) < _CLEAR:
        raise UserError(
            f"Unlike the other masks, {some(odd)} may be dark on light. Invert those, "
            f"or pass {flag}=any if their light parts are the objects."
        )


def _typical_border(summaries: Collection[Summary]) -> float:
    return float(np.median([summary.border for summary in summaries] or 0))
