"""Divides a folder's examples into train, validation and test, without letting related images straddle them."""

import hashlib
import re
from collections.abc import Sequence

from scipy.cluster.hierarchy import DisjointSet

from microseg_jax.datasets import scarce
from microseg_jax.datasets.parts import HELD_OUT
from microseg_jax.datasets.survey import Example, Survey
from microseg_jax.settings import Data
from microseg_jax.support.console import some
from microseg_jax.support.errors import UserError

SPLITS = ("train", "validation", "test")


def rank(seed: int, name: str) -> str:
    """A sort key that shuffles the same way on every machine."""
    return hashlib.sha256(f"{seed}:{name}".encode(errors="replace")).hexdigest()


def assign(found: Survey, settings: Data) -> tuple[list[str], list[str]]:
    """Each example's split, and notes for the user. Splits that have no folder are drawn from the rest.

    An example that has to be cut counts as "train", and gets `parts`.
    """
    examples = found.examples
    given = [example.pair.split or "train" for example in examples]
    missing = [split for split in ("test", "validation") if split not in given]
    groups = _related(examples, settings.group)
    free = [members for members in groups if all(given[index] == "train" for index in members)]
    free.sort(key=lambda members: rank(settings.split_seed, examples[members[0]].name))

    splits, notes = _deal(examples, free, given, missing), []
    if lacking := [split for split in missing if split not in splits]:
        if sum(split == "train" for split in given) < scarce.FRAMES_FOR_RUNS:
            splits, lacking = list(given), missing  # A whole image for the test would take too much from training.
        training = [[index for index in members if splits[index] == "train"] for members in groups]
        notes = scarce.fill(found, [members for members in training if members], splits, lacking[::-1])

    counts = sizes(examples, splits)
    how = (
        f"{' and '.join(missing)} drawn with split seed {settings.split_seed}" if missing else "as the folders give it"
    )
    notes.insert(0, f"Split: {', '.join(f'{counts[split]} {split}' for split in SPLITS)} ({how}).")
    if leaks := [examples[members[0]].name for members in groups if len({given[i] for i in members}) > 1]:
        notes.append(
            f"These have a copy or a group member in another split's folder, which flatters scores: {some(leaks)}."
        )
    return splits, notes


def sizes(examples: Sequence[Example], splits: Sequence[str]) -> dict[str, int]:
    """How many frames, or parts of frames, each split has."""
    counts = dict.fromkeys(SPLITS, 0)
    for example, whole in zip(examples, splits, strict=True):
        for split in [part.split for part in example.parts] or [whole]:
            counts[split] += 1
    return counts


def _deal(examples: Sequence[Example], free: list[list[int]], given: list[str], missing: list[str]) -> list[str]:
    """Deals the first of the `free` groups to the `missing` splits, as long as one is left for training."""
    splits = list(given)
    # Frames with and without organisms are dealt apart: an all-empty validation split would favour a blind model.
    for has_objects in (True, False):
        pool = [members for members in free if any(examples[i].foreground_pixels for i in members) == has_objects]
        count = max(round(HELD_OUT * len(pool)), has_objects)
        for split in missing:
            for members in pool[:count] if len(pool) > count else ():
                for index in members:
                    splits[index] = split
            pool = pool[count:]
    return splits


def _related(examples: Sequence[Example], group: str) -> list[list[int]]:
    """Joins identical images, the planes of one stack, and names that agree in the `group` pattern."""
    sets = DisjointSet(range(len(examples)))
    first: dict[tuple[str, object], int] = {}
    for index, example in enumerate(examples):
        keys: list[tuple[str, object]] = [("pixels", example.digest), ("file", example.pair.image)]
        for key in keys + ([("group", _group_of(example.name, group))] if group else []):
            sets.merge(index, first.setdefault(key, index))
    return sorted(sorted(members) for members in sets.subsets())


def _group_of(name: str, pattern: str) -> str:
    if pattern == "folder":
        return name.rpartition("/")[0]
    try:
        found = re.search(pattern, name)
    except re.error as error:
        raise UserError(f"data.group '{pattern}' is not a regular expression: {error}.") from error
    if not found:
        raise UserError(f"data.group '{pattern}' does not match '{name}'. It must match every image's path.")
    return found[1] if found.groups() else found[0]
