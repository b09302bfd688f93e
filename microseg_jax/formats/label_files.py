"""A file that holds an image's labels, as masks or as outlines: what one look at it tells, and whether it fits."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from microseg_jax.formats import listing, masks, places
from microseg_jax.formats.annotations import coco, files, imagej, locations
from microseg_jax.formats.annotations.drawing import Bounds
from microseg_jax.formats.annotations.locations import Location
from microseg_jax.formats.annotations.patches import Size
from microseg_jax.formats.images import read_planes
from microseg_jax.formats.plane import Plane, Unreadable
from microseg_jax.support import console, threads
from microseg_jax.support.errors import UserError

Describe = Callable[[Plane], masks.Summary]


class Slot(NamedTuple):
    """A plane without its pixels."""

    number: int
    position: str
    size: Size
    turned: bool = False

    @classmethod
    def of(cls, number: int, plane: Plane) -> Slot:
        return cls(number, plane.position, (plane.pixels.shape[0], plane.pixels.shape[1]), plane.turned)


@dataclasses.dataclass(frozen=True)
class MaskFile:
    path: Path
    slots: Sequence[Slot]
    summaries: Sequence[masks.Summary]
    named_planes: bool  # Each is a file with the name of its position.

    def covers(self, image: Path, slot: Slot) -> bool:
        """Whether this plane of the image is labelled. Raises if its labels cannot be its own."""
        if slot.number >= len(self.slots):
            raise UserError(f"{image} has more planes than {self.path}, which has {len(self.slots)}. Label each one.")
        if self.named_planes and slot.position != self.slots[slot.number].position:
            raise UserError(f"{self.path} lacks {slot.position} of {image}. Label it, or use the viewer's --channel.")
        _check_size(image, slot.size, self.path, self.slots[slot.number].size)
        return True

    def check_planes(self, image: Path, slots: Sequence[Slot]) -> None:
        """Takes all of the image's planes, and raises if labels are left over."""
        if len(slots) != len(self.slots):
            raise UserError(f"{image} has {len(slots)} planes but {self.path} has {len(self.slots)}. Label each one.")


@dataclasses.dataclass
class OutlineFile:
    path: Path
    entry: coco.Entry | None
    tool: str
    classes: set[str]
    without_area: int
    regions: int
    size: Size | None
    innermost: Bounds | None  # The last left and top of any shape, and the first right and bottom.
    locations: set[Location]
    _meanings: dict[tuple[str, ...], dict[Location, list[Location]]] = dataclasses.field(default_factory=dict)

    @property
    def slots(self) -> list[Slot]:
        return [Slot(0, "", self.size)] if self.size else []

    def covers(self, image: Path, slot: Slot) -> bool:
        """In a stack, a plane with no outline is one that nobody has labelled."""
        _check_size(image, slot.size, self.path, self.size or slot.size)
        if slot.turned and self.locations and not self.size:
            raise UserError(
                f"{image} is stored turned or mirrored, and {self.path} does not say whether it was drawn before or "
                "after turning it. Open the image in the tool that you drew in, save it as a TIFF, and use that."
            )
        if self.innermost:
            (left, top, right, bottom), (height, width) = self.innermost, slot.size
            if left > width or top > height or min(right, bottom) < 0:
                raise UserError(
                    f"{self.path} has outlines outside {image}, which is {width}x{height} pixels. Use the image that "
                    "they were drawn on, uncropped, or export them in its pixels."
                )
        return not self.locations or bool(self.locations_on(slot))

    def check_planes(self, image: Path, slots: Sequence[Slot]) -> None:
        if self.locations - {location for slot in slots for location in self.locations_on(slot)}:
            raise UserError(f"{self.path} has outlines on planes that {image} lacks. Use the stack it was drawn on.")

    def locations_on(self, slot: Slot) -> list[Location]:
        axes = tuple(locations.axes_of(slot.position))
        if axes not in self._meanings:
            try:
                self._meanings[axes] = locations.in_stack(self.locations, axes)
            except Unreadable as error:
                raise UserError(f"{self.path}: {error}") from error
        meanings = self._meanings[axes]
        return [
            location for key in locations.of_plane(slot.number, slot.position) for location in meanings.get(key, ())
        ]


LabelFile = MaskFile | OutlineFile


def holds_outlines(path: Path) -> bool:
    return not listing.list_folder(path).images if path.is_dir() else path.suffix.lower() in files.ENDINGS


def _is_stack_folder(path: Path) -> bool:
    """Whether it holds a mask for each plane, as in "film/t003.tif"."""
    return path.is_dir() and all(places.is_position(file.stem) for file in files_of(path))


def files_of(path: Path) -> list[Path]:
    """The file itself, or those that are read of a folder with a file for each object."""
    if not path.is_dir():
        return [path]
    return listing.list_folder(path).images or imagej.unpacked(path)


def summarise(path: Path, entry: coco.Entry | None = None, describe: Describe = masks.summarise_plane) -> LabelFile:
    """`path` is a file, a folder with a file for each object, or the COCO file that holds `entry`."""
    if holds_outlines(path):
        return _summarise_outlines(path, entry)
    found = [(Slot.of(number, plane), describe(plane)) for number, plane in enumerate(_mask_planes(path))]
    return MaskFile(path, [slot for slot, _ in found], [summary for _, summary in found], _is_stack_folder(path))


def summarise_all(
    sources: Sequence[tuple[Path, coco.Entry | None]], describe: Describe = masks.summarise_plane
) -> tuple[list[LabelFile], list[tuple[Path, str]]]:
    """The files that can be read, in order, and the others' faults."""

    def attempt(source: tuple[Path, coco.Entry | None]) -> LabelFile | tuple[Path, str]:
        try:
            return summarise(*source, describe)
        except UserError as error:
            return source[0], str(error)

    found = list(console.progress(threads.ordered_map(attempt, sources), "Checking", total=len(sources)))
    return [item for item in found if isinstance(item, LabelFile)], [item for item in found if isinstance(item, tuple)]


def mask_summaries(found: Sequence[LabelFile]) -> dict[str, masks.Summary]:
    """Each mask's, by the name that messages give it."""
    return {
        f"{file.path.as_posix()} {slot.position}".rstrip(): summary
        for file in found
        if isinstance(file, MaskFile)
        for slot, summary in zip(file.slots, file.summaries, strict=True)
    }


def plane_reader(path: Path) -> Callable[[Slot], Plane]:
    """It takes planes in ascending order, and so reads a stack once."""
    planes = enumerate(_mask_planes(path))
    return lambda slot: next(plane for number, plane in planes if number == slot.number)


def _mask_planes(path: Path) -> Iterator[Plane]:
    """A mask file's planes, or one label image made from a folder that has a file for each object."""
    if not path.is_dir():
        yield from read_planes(path)
        return
    if _is_stack_folder(path):
        for file in sorted(files_of(path), key=lambda file: list(locations.axes_of(file.stem).values())):
            yield dataclasses.replace(next(read_planes(file)), position=file.stem)
        return
    labels = None
    for number, file in enumerate(listing.list_folder(path).images, start=1):
        body = masks.values_of(next(read_planes(file))).astype(np.int64)
        labels = np.zeros(body.shape, np.int32) if labels is None else labels
        if body.shape != labels.shape:
            raise UserError(f"{file} differs in size from the other masks in its folder. Export it again.")
        labels[body > body.max() // 2] = number
    assert labels is not None
    yield Plane(labels[..., None])


def _summarise_outlines(path: Path, entry: coco.Entry | None) -> OutlineFile:
    drawing = files.read(path, entry)
    if drawing.without_area and not drawing.shapes:
        raise UserError(f"{path} has only lines or points, which have no area. Draw each object's outline.")
    classes = {shape.label for shape in drawing.shapes if shape.label is not None and shape.role == "object"}
    bounds = np.array([shape.bounds for shape in drawing.shapes if shape.bounds])
    innermost = Bounds(*bounds.max(0)[:2], *bounds.min(0)[2:]) if len(bounds) else None
    own_locations = {shape.location for shape in drawing.shapes}
    left_out = drawing.without_area, sum(shape.role == "region" for shape in drawing.shapes)
    return OutlineFile(path, entry, drawing.tool, classes, *left_out, drawing.size, innermost, own_locations)


def _check_size(image: Path, size: Size, labels: Path, labelled: Size) -> None:
    if size != labelled:
        sizes = f"{image} is {size[1]}x{size[0]} pixels but {labels} is {labelled[1]}x{labelled[0]}"
        raise UserError(f"{sizes}. Export the mask at its image's size.")
