"""Sorts a dataset's files into pairs of an image and its labels, files to leave out, and problems."""

import dataclasses
import itertools
from collections.abc import Sequence
from pathlib import Path

from microseg_jax.datasets import coco_images, layouts, outlines, problems, roles
from microseg_jax.datasets.matching import STRICT, Matching, match
from microseg_jax.datasets.names import Name, parse_folder
from microseg_jax.formats import listing
from microseg_jax.formats.annotations import coco
from microseg_jax.settings import Data
from microseg_jax.support.console import counted, some
from microseg_jax.support.layout import CORRECTIONS, PASS_OVER

__all__ = ["Name", "Pair", "Pairing", "match", "pair", "parse_folder"]


@dataclasses.dataclass(frozen=True)
class Pair:
    image: Path
    mask: Path | None  # A file, a folder with a file for each object, or None for a frame known to hold no organism.
    split: str | None = None
    entry: coco.Entry | None = None  # If `mask` is a COCO file.


@dataclasses.dataclass
class Pairing:
    pairs: list[Pair]
    unmasked: list[Name] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    problems: list[str] = dataclasses.field(default_factory=list)


def pair(settings: Data, masks_optional: bool = False) -> Pairing:
    """Reads `settings.path`, or `images` and `masks`. An image with no mask is a problem unless `masks_optional`."""
    root, mask_root = Path(settings.path or settings.images), Path(settings.path or settings.masks)
    return pair_in(root, mask_root, settings.foreground, settings.near_copies_together, masks_optional)


def pair_in(
    root: Path,
    mask_root: Path,
    foreground: str,
    once: bool = True,
    masks_optional: bool = False,
    only: Sequence[Path] | None = None,
) -> Pairing:
    """With `once`, links to one image count once. `only` are the images to use, and other images' masks may stay.

    Annotation files are read only if masks alone do not make a whole dataset, and only for images with no mask.
    """
    found, names = roles.in_one_folder(root) if root == mask_root else roles.in_two_folders(root, mask_root, only)
    wants_classes = foreground not in ("", "any", "dark")
    sorter = _Sorter(root, mask_root, found, names, wants_classes, once, masks_optional, only is not None)
    by_masks = sorter.pairing(outlines.Outlines([], []))
    if by_masks.problems or (only is not None and by_masks.unmasked):
        drawn = outlines.find(mask_root, found.others, [name for name in names if name.role == "image"])
        return sorter.pairing(drawn) if drawn else by_masks
    by_masks.notes += _unread(outlines.candidates(found.others))
    return by_masks


@dataclasses.dataclass(frozen=True)
class _Sorter:
    """A dataset's files, and what may be missing among them."""

    root: Path
    mask_root: Path
    found: listing.Listing
    names: Sequence[Name]
    wants_classes: bool
    once: bool
    masks_optional: bool
    images_optional: bool

    def pairing(self, drawn: outlines.Outlines) -> Pairing:
        images, masks = ([name for name in self.names if name.role == role] for role in ("image", "mask"))
        plain_images = [image for image in images if not image.derived]
        masks = layouts.object_folders(plain_images, masks)
        plain_masks = layouts.best_masks(images, [mask for mask in masks if not mask.derived], self.wants_classes)
        matching = self._match(images, plain_masks, [mask for mask in masks if mask.derived])
        by_outlines = outlines.match(drawn, self.names, anywhere=self.root != self.mask_root)
        outdone = {name.path for image, name in by_outlines.matched.items() if image in matching.matched}
        matching.adopt(by_outlines)
        if self.mask_root.is_file() and len(matching.lone(images)) == len(images) == len(masks + drawn.files) == 1:
            matching.add(images, masks + drawn.files)  # Named outright, they need not be named alike.

        matched = _without_repeats(matching.matched, self.root) if self.once else matching.matched
        lone_labels = matching.lone(plain_masks + by_outlines.lone(outlines.best(drawn, images)))
        unmasked, strays = (_unexplained(lone, matching.matched) for lone in (matching.lone(plain_images), lone_labels))
        unlabelled = layouts.may_lack_masks(unmasked, matched) if matched and not self.images_optional else []
        unmasked = sorted(set(unmasked) - set(unlabelled), key=lambda name: name.path)
        used = [*matched, *matched.values(), *unmasked, *unlabelled, *strays, *itertools.chain(*matching.ambiguous)]

        faults = matching.problems("--images and --masks")
        if not matched and not (images and (masks or drawn)):
            faults, unmasked = [self._lack(len(images), len(masks) + len(drawn.files))], []
        elif not (matched or faults or masks or drawn.files):
            faults = [problems.of_unlisted(drawn.entries, self.root)]
        else:
            strays = [] if self.images_optional and matched else strays
            others = [path for path in self.found.others if path not in drawn.paths]
            faults += problems.of_unpaired([] if self.masks_optional else unmasked, strays, others, len(matched))
        if not (matched or faults):
            faults = problems.of_unpaired(images, masks + drawn.files, self.found.others, 0)

        notes = [listing.foreign_message(self.found.foreign)] if self.found.foreign else []
        notes += _notes(self.names, {name.path for name in used}, list(matched.values()), unlabelled) if matched else []
        notes += [] if self.images_optional else coco_images.notes(drawn.entries, matching.matched.values())
        notes += _unread(sorted(outdone - {name.path for name in used}))
        splits = coco_images.splits({mask.path for mask in matched.values() if mask.entry})
        pairs = [Pair(i.path, mask.path, i.split or splits.get(mask.path), mask.entry) for i, mask in matched.items()]
        return Pairing(sorted(pairs, key=lambda pair: pair.image), unmasked, notes, faults)

    def _match(self, images: Sequence[Name], masks: list[Name], derived_masks: list[Name]) -> Matching:
        plain_images = [image for image in images if not image.derived]
        matching = Matching()
        matching.apply_all(plain_images, masks)
        # A by-product's name does not bar a file that fits no other way: "a_weights.png" may have its own mask.
        matching.apply(STRICT, images, masks + derived_masks)
        if self.root != self.mask_root:
            matching.apply_anywhere(plain_images, masks)
        matching.apply_by_sample(plain_images, masks)
        return matching

    def _lack(self, images: int, masks: int) -> str:
        advice = problems.annotation_cause(self.found.others if images else []) or (
            "Pass the folder that holds both, as in images/a.png with masks/a.png, or a.png with a_mask.png; "
            "or name the two folders with --images and --masks."
        )
        if (self.root / CORRECTIONS / PASS_OVER).exists():
            advice = f"To use what you checked in the viewer, pass --data={self.root / CORRECTIONS}."
        where = f"{self.root} has" if self.root == self.mask_root else f"{self.root} and {self.mask_root} have"
        return f"{where} {counted(images, 'image')} and {counted(masks, 'mask')}. {advice}"


def _without_repeats(matched: dict[Name, Name], root: Path) -> dict[Name, Name]:
    """An image that links give several names counts once: under a name that gives its split, or else its real one."""
    by_path = {image.path: image for image in matched}
    preferred = sorted(listing.real_names_first(sorted(by_path), root), key=lambda path: not by_path[path].split)
    return {by_path[path]: matched[by_path[path]] for path in listing.once(preferred)}


def _unexplained(lone: Sequence[Name], matched: dict[Name, Name]) -> list[Name]:
    """Drops links to paired files, and whole folders that hold only further versions of paired images."""
    if not lone:
        return []
    paired = [*matched, *matched.values()]
    real = {name.path.resolve() for name in paired}
    versions = {(image.place, image.bare_stem) for image in matched}

    def is_version(name: Name) -> bool:
        return any((name.place[:depth], name.bare_stem) in versions for depth in range(len(name.place) + 1))

    needed = {name.path.parent for name in paired} | {name.path.parent for name in lone if not is_version(name)}
    return [name for name in lone if name.path.parent in needed and name.path.resolve() not in real]


def _unread(paths: Sequence[Path]) -> list[str]:
    return [f"Not read, since the images have masks: {some(paths, 2)}."] if paths else []


def _notes(names: Sequence[Name], used: set[Path], masks: Sequence[Name], unlabelled: Sequence[Name]) -> list[str]:
    notes = []
    left = [name.path for name in names if name.path not in used and name.path.parent not in used]
    if left:
        samples = list({path.parent.name: path for path in left}.values())
        notes.append(
            f"Left out as by-products, further masks or links to the same file: {counted(len(left), 'file')}, such as "
            f"{some(samples, 3)}. The masks used are like {masks[0].path}."
        )
    if unlabelled:
        notes.append(f"Left out, since they have no masks: {some([name.path for name in unlabelled], 2)}.")
    if predicted := [mask.path for mask in masks if mask.predicted]:
        notes.append(f"These masks are named like a model's output, so correct them first: {some(predicted, 2)}.")
    return notes
