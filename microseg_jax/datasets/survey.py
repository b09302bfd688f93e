"""Reads every pair of a dataset once, to settle how it is encoded and to find all its problems."""

import dataclasses
import itertools
from pathlib import Path
from typing import Any

import numpy as np

from microseg_jax.datasets import likeness
from microseg_jax.datasets.pairing import Pair, Pairing
from microseg_jax.formats import encoding, intensity, masks
from microseg_jax.formats.images import read_planes
from microseg_jax.formats.plane import Plane
from microseg_jax.settings import Data
from microseg_jax.support import console, threads
from microseg_jax.support.errors import UserError


@dataclasses.dataclass
class Example:
    """One plane of one pair."""

    pair: Pair
    name: str  # The image's path in the dataset, and its position if it is part of a stack.
    position: str
    height: int
    width: int
    digest: str
    mask: masks.Summary
    levels: Any  # As `intensity.describe` gives them.
    foreground_pixels: int = 0


@dataclasses.dataclass
class Survey:
    examples: list[Example]
    encoding: encoding.Encoding | None
    intensity: intensity.Rule
    notes: list[str]
    problems: list[str]


def survey(root: Path, pairing: Pairing, settings: Data) -> Survey:
    examples: list[Example] = []
    problems = pairing.problems + [
        f"{name.path} has no mask of its name. Add one (all black if it shows no organism), or remove the image."
        for name in pairing.unmasked
    ]
    results = threads.ordered_map(lambda pair: _inspect(root, pair, settings.channel), pairing.pairs)
    for found, faults in console.progress(results, "Checking", total=len(pairing.pairs)):
        examples += found
        problems += faults

    notes, settled = [f"Found {len(examples)} images with masks in {root}.", *pairing.notes], None
    try:
        settled = encoding.settle(
            {example.name: example.mask for example in examples}, settings.foreground, settings.unlabelled
        )
    except UserError as error:
        problems.append(str(error))
    if settled and examples:
        for example in examples:
            example.foreground_pixels = settled.foreground_pixels(example.mask)
        empty = sum(not example.foreground_pixels for example in examples)
        notes.append(f"Masks: {settled.description}. Empty masks: {empty}.")
    rule = intensity.settle([example.levels for example in examples])
    return Survey(examples, settled, rule, notes + intensity.explain(rule), problems)


def raise_problems(problems: list[str]) -> None:
    if problems:
        count = f"{len(problems)} problems" if len(problems) > 1 else "a problem"
        raise UserError("\n- ".join([f"The data has {count}:", *problems]))


def _inspect(root: Path, pair: Pair, channel: int | None) -> tuple[list[Example], list[str]]:
    problems, pictures, summaries = [], [], []
    try:
        pictures = [_describe(plane) for plane in read_planes(pair.image, channel)]
    except UserError as error:
        problems.append(str(error))
    try:
        for plane in read_planes(pair.mask) if pair.mask else ():
            summaries.append((plane.pixels.shape[:2], masks.summarise(masks.values_of(plane), plane.lossy)))
    except UserError as error:
        problems.append(str(error))
    if problems:
        return [], problems
    if pair.mask and len(pictures) != len(summaries):
        return [], [f"{pair.image} has {len(pictures)} planes but {pair.mask} has {len(summaries)}. Label each one."]

    examples = []
    for (position, size, digest, levels), labelled in itertools.zip_longest(pictures, summaries):
        mask_size, summary = labelled or (size, masks.summarise(np.zeros((1, 1), np.uint8), lossy=False))
        if mask_size != size:
            return [], [
                f"{pair.image} is {size[1]}x{size[0]} pixels but {pair.mask} is {mask_size[1]}x{mask_size[0]}. "
                "Export the mask at its image's size."
            ]
        name = f"{pair.image.relative_to(root).as_posix()} {position}".rstrip()
        examples.append(Example(pair, name, position, size[0], size[1], digest, summary, levels))
    return examples, []


def _describe(plane: Plane) -> tuple[str, tuple[int, ...], str, Any]:
    return plane.position, plane.pixels.shape[:2], likeness.mark(plane.pixels), intensity.describe(plane.pixels)
