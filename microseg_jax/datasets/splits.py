"""Divides a folder's examples into train, validation and test, without letting related images straddle them."""

import hashlib
import re
from collections.abc import Sequence

from scipy.cluster.hierarchy import DisjointSet

from microseg_jax.datasets.survey import Example
from microseg_jax.support.console import some
from microseg_jax.support.errors import UserError

SPLITS = ("train", "validation", "test")
_HELD_OUT = 0.15


def rank(seed: int, name: str) -> str:
    """A sort key that shuffles the same way on every machine."""
    return hashlib.sha256(f"{seed}:{name}".encode(errors="replace")).hexdigest()


def assign(examples: Sequence[Example], seed: int, group: str = "") -> tuple[list[str], list[str]]:
    """Each example's split, and notes for the user. Splits that have no folder are drawn from the rest."""
    given = {example.pair.split for example in examples}
    missing = [split for split in ("test", "validation") if split not in given]
    splits = [example.pair.split or "train" for example in examples]
    groups = _related(examples, group)

    free = [members for members in groups if all(splits[index] == "train" for index in members)]
    free.sort(key=lambda members: rank(seed, examples[members[0]].name))
    # Frames with and without organisms are dealt apart: an all-empty validation split would favour a blind model.
    for has_objects in (True, False):
        pool = [members for members in free if any(examples[i].foreground_pixels for i in members) == has_objects]
        count = max(round(_HELD_OUT * len(pool)), has_objects)
        for split in missing:
            for members in pool[:count] if len(pool) > count else ():
                for index in members:
                    splits[index] = split
            pool = pool[count:]

    sizes = ", ".join(f"{splits.count(split)} {split}" for split in SPLITS)
    how = f"{' and '.join(missing)} drawn with split seed {seed}" if missing else "as the folders give it"
    notes = [f"Split: {sizes} ({how})."]
    if leaks := [examples[members[0]].name for members in groups if len({splits[i] for i in members}) > 1]:
        notes.append(
            f"These have a copy or a group member in another split's folder, which flatters scores: {some(leaks)}."
        )
    return splits, notes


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
