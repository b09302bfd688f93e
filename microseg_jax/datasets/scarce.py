"""Fills the splits for which a folder has no independent image to spare, from the images that it has."""

import collections
from collections.abc import Sequence

from microseg_jax.datasets import parts
from microseg_jax.datasets.survey import Example, Survey
from microseg_jax.support.console import some

Group = list[int]  # Related examples, as indices into the survey's.

FRAMES_FOR_RUNS = 7  # Of fewer frames, a run of 15% would not be one frame.


def fill(found: Survey, groups: Sequence[Group], splits: list[str], wanted: Sequence[str]) -> list[str]:
    """Gives the `wanted` splits something of each group: parts of its frames, or runs of them. Returns notes."""
    cut, in_runs = [], []
    for members in groups:
        frames = [found.examples[index] for index in members]
        if len(frames) < FRAMES_FOR_RUNS and _cut(found, frames, wanted):
            cut += frames
        elif runs := _runs(frames, wanted):
            in_runs.append(frames[0].name)
            for position, split in runs.items():
                splits[members[position]] = split
    if not (cut or in_runs):  # Such as a stack of many frames, of which one holds objects.
        for members in groups:
            frames = [found.examples[index] for index in members]
            cut += frames if _cut(found, frames, wanted) else []

    cause = f"There are too few independent images for a {' and a '.join(wanted)} split"
    notes = []
    if cut:
        pieces = [f"{frame.name} {part.name} ({part.split})" for frame in cut for part in frame.parts]
        notes.append(
            f"{cause}, so images are cut into parts that do not overlap, balanced by their objects: {some(pieces, 6)}. "
            "A score then tells how the model does on the rest of these images, not on other ones."
        )
    if in_runs:
        notes.append(
            f"{cause}, so the last frames of the series that begins with {some(in_runs, 3)} are held out. "
            "They resemble the training frames: a score then tells how the model does later in the same series, "
            "and flatters it for other ones. Label another video or field of view to know that."
        )
    return notes


def _cut(found: Survey, frames: Sequence[Example], wanted: Sequence[str]) -> bool:
    """Sets the frames' parts, if they can be cut. The frames of a resized copy are cut at the same places."""
    shape = collections.Counter(frame.shape for frame in frames).most_common(1)[0][0]
    pieces = parts.cut(found.annotations([frame for frame in frames if frame.shape == shape]), shape, wanted)
    for frame in frames:
        frame.parts = [part.scaled(frame.height / shape[0], frame.width / shape[1]) for part in pieces]
    return bool(pieces)


def _runs(frames: Sequence[Example], wanted: Sequence[str]) -> dict[int, str]:
    """Position -> split, for the frames held out. The test comes last, as far from training as it can be."""
    order = sorted(range(len(frames)), key=lambda position: frames[position].order)
    # Counted in different images with objects, so that no split gets blank frames or exact copies alone.
    firsts: dict[str, int] = {}
    for place, position in enumerate(order):
        if frames[position].objects:
            firsts.setdefault(frames[position].digest, place)
    places = list(firsts.values())
    if len(places) <= len(wanted):
        return {}
    length = max(round(parts.HELD_OUT * len(places)), 1)
    starts = {places[-length * number]: split for number, split in enumerate(reversed(wanted), start=1)}
    by_digest: dict[str, str] = {}
    split = "train"
    for place, position in enumerate(order):
        split = starts.get(place, split)
        by_digest.setdefault(frames[position].digest, split)
    return {position: by_digest[frame.digest] for position, frame in enumerate(frames)}
