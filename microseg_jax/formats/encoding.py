"""Settles, for a dataset as a whole, which mask values are organisms."""

import dataclasses
from collections.abc import Mapping
from typing import Literal

import numpy as np
from PIL import ImageColor

from microseg_jax.annotation import Annotation
from microseg_jax.formats import masks
from microseg_jax.formats.masks import Summary
from microseg_jax.support.console import some
from microseg_jax.support.errors import UserError


@dataclasses.dataclass(frozen=True)
class Encoding:
    kind: Literal["bright", "instances", "class", "dark"]
    description: str
    cut: float = 127.5  # Where soft masks are cut.
    value: int = 0  # The chosen class, or for "dark" the background.

    def foreground(self, values: np.ndarray, soft: bool) -> np.ndarray:
        if not soft:
            return values == self.value if self.kind == "class" else values != self.value
        if self.kind == "class":
            return np.abs(masks.channels(values) - masks.channels(np.array(self.value))).max(-1) < 64
        if self.kind == "dark":
            return masks.channels(values).min(-1) <= self.cut
        return masks.brightness(values) > self.cut

    @property
    def separates_objects(self) -> bool:
        """Whether touching objects are told apart."""
        return self.kind == "instances"

    @property
    def class_names(self) -> tuple[str, ...]:
        """What `Annotation.classes` counts in; empty unless every class is to be learned."""
        return ()

    def annotation(self, values: np.ndarray, summary: Summary) -> Annotation:
        if self.kind == "instances" and not summary.soft:
            return Annotation.of_labels(values)
        return Annotation.of_mask(self.foreground(values, summary.soft))

    def foreground_pixels(self, summary: Summary) -> int:
        return int(summary.counts[self.foreground(summary.values, summary.soft)].sum())


def settle(summaries: Mapping[str, Summary], foreground: str = "", unlabelled: str = "") -> Encoding:
    """`foreground` is "", "any", "dark", a class value or a colour. Raises where the masks are ambiguous."""
    soft = [summary for summary in summaries.values() if summary.soft]
    hard = [summary for summary in summaries.values() if not summary.soft]
    marks = sorted({int(value) for summary in hard for value in summary.marks})
    top = max((int(masks.brightness(summary.values).max()) for summary in soft), default=255)
    cut = max(top / 2, 16)
    blurred = [name for name, summary in summaries.items() if summary.blurred_classes]
    edges = f"; soft edges are cut at {cut:g}" if soft else ""

    if foreground == "dark":
        light = max(marks, key=lambda value: masks.channels(np.array(value)).sum(), default=255)
        return Encoding("dark", f"dark objects on a light background{edges}", cut, light)
    if foreground not in ("", "any"):
        value = _parse(foreground)
        if soft and not blurred and value == top and marks in ([], [value]):
            return Encoding("bright", f"the value {value} is foreground{edges}", cut)
        chosen = Encoding("class", f"the value {masks.spell(value)} is foreground", value=value)
        if not any(chosen.foreground(summary.values, summary.soft).any() for summary in summaries.values()):
            raise UserError(f"No mask holds the value of --foreground={foreground}. They hold: {_spell(marks)}.")
        return chosen
    if _are_instances(hard):
        return Encoding("instances", "instance labels: 0 is background, and every other value is one object", cut)
    if foreground == "any":
        return Encoding("bright", f"every value but 0 is foreground{edges}", cut / 2 if blurred else cut)

    # Tools disagree on whether a binary mask holds 1 or 255, so those may differ from file to file.
    mixed = any(len(s.marks) > 1 for s in hard) or (len(marks) > 1 and not {1, 255, 65535}.issuperset(marks))
    if mixed or blurred:
        found = f"values {_spell(marks)}" if mixed else f"in {some(blurred)}"
        raise UserError(
            f"The masks hold several classes ({found}). Pick one with --foreground=VALUE, take every value but 0 "
            "with --foreground=any, or everything but a light background with --foreground=dark."
        )
    _check_polarity(summaries)
    return Encoding("bright", f"0 is background and {_spell(marks) if marks else 'bright'} is foreground{edges}", cut)


def _are_instances(hard: list[Summary]) -> bool:
    """An instance label covers one object; a class covers many, or recurs as the same odd value in every mask."""
    several = [summary for summary in hard if len(summary.marks) > 1]
    if not several or sum(s.pieces for s in several) > 1.5 * sum(len(s.marks) for s in several):
        return False
    if all(summary.values[0] != 0 for summary in hard):
        return False  # 0 is not the background.
    distinct = np.unique(np.concatenate([summary.marks for summary in several]))
    return bool(distinct[-1] == len(distinct) or len(distinct) > max(3, min(len(s.marks) for s in several)))


def _check_polarity(summaries: Mapping[str, Summary]) -> None:
    borders = np.array([summary.border for summary in summaries.values()])
    typical = np.median(borders) if len(borders) else 0
    odd = [name for name, summary in summaries.items() if summary.border > 0.98 and len(summary.values) > 1]
    has_dark = any(len(summary.values) > 1 for summary in summaries.values())
    if typical > 0.6 and has_dark:
        raise UserError(
            "The masks are light along their borders, so they may show dark objects on a light background. "
            "If so pass --foreground=dark; if the light parts are the objects, pass --foreground=any."
        )
    if odd and typical < 0.1:
        raise UserError(
            f"Unlike the other masks, {some(odd)} may be dark on light. Invert those, "
            "or pass --foreground=any if their light parts are the objects."
        )


def _parse(foreground: str) -> int:
    if foreground.isdecimal():
        return int(foreground)
    try:
        colour = ImageColor.getrgb(f"rgb({foreground})" if "," in foreground else foreground)
    except ValueError:
        raise UserError(
            f"--foreground={foreground} is not understood. Give a class value, a colour such as '#ff0000', any or dark."
        ) from None
    return int(masks.pack(np.array(colour[:3])))


def _spell(values: list[int]) -> str:
    return some([masks.spell(value) for value in values], 12)
