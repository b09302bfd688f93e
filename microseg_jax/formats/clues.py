"""What the summaries of a dataset's masks say about its numbers: objects or classes, and the background."""

from collections.abc import Collection

import numpy as np

from microseg_jax.formats import mask_values
from microseg_jax.formats.masks import BINARY, FEW_CLASSES, FEW_VALUES, Summary
from microseg_jax.formats.pieces import REUSED

_VISIBLE_STEP = 32  # Greys that are chosen to be told apart by eye differ by this much.
_SMOOTH = 0.9  # In a map of probabilities nearly all steps are small; labels jump at every outline.
_GRAIN = 3  # Pixels. Pieces that are smaller on average are noise.
_MOSTLY = 0.75
_LIKE_SIZE = 3  # The ratio within which the mean areas of two values are those of one kind of cell.
_EVEN_SIZES = 1  # Single cells' areas spread less than this; clumps of one class spread more.


def marks_of(summaries: Collection[Summary]) -> list[int]:
    """The values other than 0 in the masks that are not soft, ascending."""
    return sorted({mark for summary in summaries if not summary.soft for mark in summary.marks.tolist()})


def is_gradual(summary: Summary) -> bool:
    """Whether the values are shades, with no patches that could be labels."""
    speckled = summary.specks > max(FEW_VALUES, summary.tally["pieces"].sum() / 2)
    return summary.soft or speckled or summary.smoothness > _SMOOTH or is_grainy(summary)


def is_grainy(summary: Summary) -> bool:
    """Whether the values lie in specks, as noise does."""
    pieces = summary.tally["pieces"].sum()
    return pieces > REUSED * len(summary.marks) and summary.counts[summary.values != 0].sum() < _GRAIN * pieces


def background(summaries: Collection[Summary]) -> int:
    """0 or, where no mask holds it, the value that lines most of the masks' borders."""
    if any(summary.soft or 0 in summary.values for summary in summaries):
        return 0
    grounds = [summary.ground for summary in summaries if summary.ground is not None]
    if not grounds:
        return 0
    values, votes = np.unique(grounds, return_counts=True)
    return int(values[votes.argmax()]) if votes.max() > _MOSTLY * len(summaries) else 0


def are_instances(summaries: Collection[Summary]) -> bool:
    """An instance label covers one object, or is reused only to tell neighbours apart. A class covers many."""
    marked = [summary for summary in summaries if not summary.soft and len(summary.marks)]
    labelled = [summary for summary in marked if len(summary.marks) > 1 or int(summary.marks[0]) not in BINARY]
    if many := [summary for summary in labelled if len(summary.marks) >= FEW_VALUES]:
        return 2 * sum(map(is_gradual, many)) < len(many)
    distinct = marks_of(labelled)
    if len(distinct) < 2:
        return False
    marks = np.concatenate([summary.marks for summary in labelled])
    tally = np.concatenate([summary.tally for summary in labelled])
    objects = tally["objects"].sum()
    if objects > REUSED * len(marks):
        return _tell_neighbours_apart(labelled)
    if len(marks) == len(labelled):  # One value a mask: a class would come again.
        return len(distinct) > max(FEW_CLASSES, len(marks) / 2) or len(distinct) == len(marks) == FEW_CLASSES
    if len(distinct) > FEW_CLASSES:
        return True
    nested = np.mean([summary.tally["enclosed"].any() for summary in labelled if len(summary.marks) > 1]) > _MOSTLY
    return not nested and not _are_chosen_by_eye(distinct)


def _are_chosen_by_eye(marks: list[int]) -> bool:
    greys = [mark for mark in marks if mark < mask_values.COLOUR]
    if not greys:
        return bool(mask_values.brightness(np.array(marks)).min() >= _VISIBLE_STEP)
    return greys[-1] <= 255 and bool(np.diff([0, *greys]).min() >= _VISIBLE_STEP)


def _tell_neighbours_apart(labelled: list[Summary]) -> bool:
    """Few-colour labelling: cells are alike whatever their value, and all but one value are used where cells touch."""
    _, mark = np.unique(np.concatenate([summary.marks for summary in labelled]), return_inverse=True)
    tally = np.concatenate([summary.tally for summary in labelled])
    pieces, touching, enclosed = (np.bincount(mark, tally[name]) for name in ("pieces", "touching", "enclosed"))
    areas = np.bincount(mark, np.concatenate([summary.counts[summary.values != 0] for summary in labelled]))
    first = pieces.argmax()
    first_area = areas[first] / pieces[first]
    other_area = (areas.sum() - areas[first]) / (pieces.sum() - pieces[first])
    if not 1 / _LIKE_SIZE < other_area / first_area < _LIKE_SIZE or enclosed.sum() > (1 - _MOSTLY) * pieces.sum():
        return False
    if np.median([summary.size_spread for summary in labelled]) > _EVEN_SIZES:
        return False
    if len(pieces) == 2 and touching[first] > _MOSTLY * pieces[first]:
        return False  # They always come together, like a head and its tail.
    return bool(touching.sum() - touching[first] > _MOSTLY * (pieces.sum() - pieces[first]))
