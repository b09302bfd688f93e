"""What a dataset's label files mean, be they masks, outlines or some of each, and their objects."""

import collections
import dataclasses
from collections.abc import Callable, Mapping, Sequence

from microseg_jax.annotation import Annotation
from microseg_jax.formats import encoding, masks
from microseg_jax.formats.annotations import classes, files, painting
from microseg_jax.formats.label_files import LabelFile, MaskFile, OutlineFile, Slot, mask_summaries, plane_reader
from microseg_jax.support.console import counted, some

Reader = Callable[[Slot], Annotation]  # Takes planes in ascending order.


@dataclasses.dataclass(frozen=True)
class Meaning:
    of_masks: encoding.Encoding | None
    of_outlines: classes.Classes | None
    description: str = ""
    notes: Sequence[str] = ()

    @property
    def separates_objects(self) -> bool:
        """Whether touching objects are told apart."""
        return not self.of_masks or self.of_masks.separates_objects

    @property
    def class_names(self) -> tuple[str, ...]:
        """What `Annotation.classes` counts in; empty unless every class is to be learned."""
        if self.of_outlines:
            return self.of_outlines.names
        return self.of_masks.class_names if self.of_masks else ()

    def reader(self, file: LabelFile) -> Reader:
        if isinstance(file, MaskFile):
            assert self.of_masks
            return _mask_reader(file, self.of_masks)
        assert self.of_outlines
        return outline_reader(file, self.of_outlines)


def of_files(found: Sequence[LabelFile], foreground: str, unlabelled: str) -> Meaning:
    outlines = [file for file in found if isinstance(file, OutlineFile)]
    return settle(mask_summaries(found), outlines, foreground, unlabelled)


def settle(
    summaries: Mapping[str, masks.Summary], outlines: Sequence[OutlineFile], foreground: str, unlabelled: str
) -> Meaning:
    """Takes the masks' summaries by the names that messages give them. Raises where the labels are ambiguous."""
    if not outlines:
        of_masks = encoding.settle(summaries, foreground, unlabelled)
        return Meaning(of_masks, None, of_masks.description)
    named = {name for file in outlines for name in file.classes}
    hides_a_value = bool(summaries) and unlabelled not in named
    of_outlines = classes.settle(named, foreground, "" if hides_a_value else unlabelled)
    tools = " and ".join(sorted({file.tool for file in outlines}))
    found = Meaning(None, of_outlines, f"outlines from {tools}: {of_outlines.description}", _notes(outlines))
    if not summaries:
        return found
    of_masks = encoding.settle(summaries, foreground, unlabelled if hides_a_value else "")
    names = tuple(dict.fromkeys(of_masks.class_names + of_outlines.names))
    description = f"{of_masks.description}. Other images have {found.description}"
    return Meaning(of_masks, dataclasses.replace(of_outlines, names=names), description, found.notes)


def outline_reader(file: OutlineFile, wanted: classes.Classes) -> Reader:
    shapes, by_location = files.read(file.path, file.entry).shapes, collections.defaultdict(list)
    for index, shape in enumerate(shapes):
        by_location[shape.location].append(index)

    def read(slot: Slot) -> Annotation:
        indices = sorted(index for location in file.locations_on(slot) for index in by_location[location])
        return painting.paint([shapes[index] for index in indices], slot.size, wanted)

    return read


def _mask_reader(file: MaskFile, settled: encoding.Encoding) -> Reader:
    plane_at = plane_reader(file.path)
    return lambda slot: settled.annotation(masks.values_of(plane_at(slot)), file.summaries[slot.number])


def _notes(outlines: Sequence[OutlineFile]) -> list[str]:
    counts = {
        "Left out as lines, points or text, which have no area": [file.without_area for file in outlines],
        "Taken for regions in which objects were sought, not for objects": [file.regions for file in outlines],
    }
    notes = []
    for fate, in_each in counts.items():
        if paths := list(dict.fromkeys(file.path for file, count in zip(outlines, in_each, strict=True) if count)):
            notes.append(f"{fate}: {counted(sum(in_each), 'shape')} in {some(paths, 2)}.")
    return notes
