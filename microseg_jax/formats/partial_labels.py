"""Finds the mask value that means "nobody labelled this pixel"."""

from collections.abc import Mapping

import numpy as np

from microseg_jax.formats import clues, mask_values
from microseg_jax.formats.masks import FULL_SCALES, Summary
from microseg_jax.support.console import some
from microseg_jax.support.errors import UserError

_SMALL_LABEL = 1 / 4  # Of a full scale. Labels under it did not reach that scale by counting.
_GAP = 0.9  # Nor did labels that count up from 1 and stop under this share of it.


def settle(summaries: Mapping[str, Summary], text: str, foreground: str, chosen: int | None) -> int | None:
    """`text` is `--unlabelled`, and `chosen` is the value that `foreground` names, if it names one."""
    if text.lower() == "none":
        return None
    if text:
        named = _parse(text, chosen)
        if any(mask_values.has(summary.values, named, summary.inexact).any() for summary in summaries.values()):
            return named
    if foreground in ("any", "dark"):
        return None
    found = _recognise(summaries, insist=chosen is None)
    return None if found == chosen else found


def _parse(text: str, chosen: int | None) -> int:
    named = mask_values.parse(text)
    if named is None:
        raise UserError(f"--unlabelled={text} is not understood. Give a value, a colour such as '#808080', or none.")
    if named == 0 and chosen is None:
        raise UserError("With --unlabelled=0, another value is the background. Name the organisms' with --foreground.")
    if named == chosen:
        raise UserError(f"--unlabelled={text} names the foreground too. Give each its own value.")
    return named


def _recognise(summaries: Mapping[str, Summary], insist: bool) -> int | None:
    """The value that means "not labelled": a negative one, or a full scale among small labels.

    Where such a value may also be an object, this raises if `insist`, and else gives None.
    """
    marks = clues.marks_of(summaries.values())
    if len(marks) < 2:
        return None
    if marks[0] < 0 < marks[1]:
        return marks[0] if any(0 in summary.values for summary in summaries.values()) else None
    top, second = marks[-1], marks[-2]
    counted = second < _GAP * top and second <= 2 * len(marks)
    if top not in FULL_SCALES or not (second <= _SMALL_LABEL * top or counted):
        return None
    holders = {name: summary for name, summary in summaries.items() if not summary.soft and top in summary.values}
    mixed = {name: summary for name, summary in holders.items() if len(summary.marks) > 1}
    if not mixed or clues.background(summaries.values()) == top:
        return None  # Binary masks among the labels, or labels on white.
    noisy = any(summary.soft for summary in summaries.values()) or any(
        clues.is_grainy(summary.without(top)) for summary in mixed.values()
    )
    binary = any(not summary.top_is_no_object for name, summary in holders.items() if name not in mixed)
    if not noisy and not binary and np.mean([summary.top_is_no_object for summary in mixed.values()]) >= 0.5:
        return top
    if not insist:
        return None
    raise UserError(
        f"The value {top} lies among small labels in {some(list(mixed))}. If it marks pixels that nobody labelled, "
        f"pass --unlabelled={top}. If it marks organisms, pass --unlabelled=none, or --foreground=any."
    )
