"""Reads every pair of a dataset once, to settle how it is encoded and to find all its problems."""

import dataclasses
import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from microseg_jax.annotation import Annotation
from microseg_jax.datasets import appearance, likeness, problems
from microseg_jax.datasets.pairing import Pair, Pairing
from microseg_jax.datasets.parts import Part
from microseg_jax.formats import intensity, label_files, masks, meaning
from microseg_jax.formats.images import read_planes
from microseg_jax.formats.label_files import LabelFile, OutlineFile, Slot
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
    plane: int  # Its number in the file.
    height: int
    width: int
    mark: str  # As `likeness.mark` gives it.
    sketch: np.ndarray  # As `appearance.sketch` gives it.
    labels: LabelFile | None  # None for a frame known to hold no organism.
    levels: Any  # As `intensity.describe` gives them.
    turned: bool
    foreground_pixels: int = 0
    objects: int = 0
    parts: Sequence[Part] = ()  # If it is divided among the splits.
    declared: int = 0  # The numbers of its groups, as `groups.relate` gives them.
    related: int = 0
    category: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    @property
    def slot(self) -> Slot:
        return Slot(self.plane, self.position, self.shape, self.turned)

    @property
    def digest(self) -> str:
        return likeness.digest_of(self.mark)

    @property
    def order(self) -> list[Any]:
        return natural(self.name)


@dataclasses.dataclass
class Survey:
    examples: list[Example]
    encoding: meaning.Meaning | None
    intensity: intensity.Rule
    notes: list[str]
    problems: list[str]
    read_planes: Callable[[Path], Iterator[Plane]]  # An image file's, in the chosen channel.
    split_notes: list[str] = dataclasses.field(default_factory=list)
    categories: Sequence[str] = ()  # What `Example.category` counts in.
    learns_categories: bool = False  # Each object's class is its frame's category, since the masks hold none.

    def annotations(self, examples: Sequence[Example]) -> Iterator[Annotation]:
        """The objects of each of `examples`, which are in the survey's order."""
        assert self.encoding
        for _, group in itertools.groupby(examples, lambda example: example.pair):
            planes = list(group)
            read = self.encoding.reader(planes[0].labels) if planes[0].labels else None
            for example in planes:
                yield read(example.slot) if read else Annotation(np.zeros(example.shape, np.int32))


def natural(text: str) -> list[Any]:
    """A sort key that puts "9" before "10"."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"(\d+)", text))]


def survey(root: Path, pairing: Pairing, settings: Data, remembered: bool = False) -> Survey:
    """With `remembered`, the channel is a model's, and was not chosen for these files."""
    read = functools.partial(read_planes, channel=settings.channel, remembered=remembered)
    examples: list[Example] = []
    faults: list[tuple[Path, str]] = []
    results = threads.ordered_map(lambda pair: _inspect(root, pair, read), pairing.pairs)
    unlabelled_planes = 0
    for found, own_faults, passed_over in console.progress(results, "Checking", total=len(pairing.pairs)):
        examples += found
        faults += own_faults
        unlabelled_planes += passed_over
    lines = pairing.problems + problems.summed_up(faults)

    notes, settled = [f"Found {console.counted(len(examples), 'image')} with masks in {root}.", *pairing.notes], None
    if unlabelled_planes:
        planes = console.counted(unlabelled_planes, "plane")
        notes.append(f"Left out as not labelled, since no outline lies on them: {planes} of stacks.")
    try:
        settled = _settle(examples, settings)
    except UserError as error:
        lines.append(str(error))
    rule = intensity.settle([example.levels for example in examples])
    surveyed = Survey(examples, settled, rule, notes, lines, read)
    if settled and examples:
        _count_objects(surveyed)
        empty = sum(not example.objects for example in examples)
        objects = sum(example.objects for example in examples)
        notes.append(f"Masks: {settled.description}. Objects: {objects}. Empty masks: {empty}.")
        notes += settled.notes
    notes += intensity.explain(rule)
    return surveyed


def _settle(examples: Sequence[Example], settings: Data) -> meaning.Meaning:
    blank = masks.summarise(np.zeros((1, 1), np.uint8), lossy=False)
    summaries, outlines = {}, {}
    for example in examples:
        if isinstance(example.labels, OutlineFile):
            outlines[example.pair] = example.labels
        else:
            summaries[example.name] = example.labels.summaries[example.plane] if example.labels else blank
    return meaning.settle(summaries, list(outlines.values()), settings.foreground, settings.unlabelled)


def _count_objects(found: Survey) -> None:
    def count(planes: list[Example]) -> None:
        for example, annotation in zip(planes, found.annotations(planes), strict=True):
            example.objects, example.foreground_pixels = annotation.count, int(annotation.mask.sum())

    by_file = [list(planes) for _, planes in itertools.groupby(found.examples, lambda example: example.pair)]
    for _ in console.progress(threads.ordered_map(count, by_file), "Counting", total=len(by_file)):
        pass


def raise_problems(lines: list[str]) -> None:
    if lines:
        count = f"{len(lines)} problems" if len(lines) > 1 else "a problem"
        raise UserError("\n- ".join([f"The data has {count}:", *lines]))


def _inspect(
    root: Path, pair: Pair, read: Callable[[Path], Iterator[Plane]]
) -> tuple[list[Example], list[tuple[Path, str]], int]:
    """The pair's examples, or else its faults, each with its file; and how many of its planes are not labelled."""
    faults, examples, labels = [], [], None
    try:
        labels = label_files.summarise(pair.mask, pair.entry) if pair.mask else None
    except UserError as error:
        faults.append((pair.mask or pair.image, str(error)))
    try:
        examples = [_describe(root, pair, labels, number, plane) for number, plane in enumerate(read(pair.image))]
        labelled = examples
        if labels:
            labels.check_planes(pair.image, [example.slot for example in examples])
            labelled = [example for example in examples if labels.covers(pair.image, example.slot)]
    except UserError as error:
        faults.insert(0, (pair.image, str(error)))
    return ([], faults, 0) if faults else (labelled, [], len(examples) - len(labelled))


def _describe(root: Path, pair: Pair, labels: LabelFile | None, number: int, plane: Plane) -> Example:
    pixels, small = plane.pixels, appearance.thumbnail(plane.pixels)
    name = f"{pair.image.relative_to(root).as_posix()} {plane.position}".rstrip()
    mark, sketch, (height, width) = likeness.mark(pixels, small), appearance.sketch(small), pixels.shape[:2]
    levels = intensity.describe(pixels)
    return Example(pair, name, plane.position, number, height, width, mark, sketch, labels, levels, plane.turned)
