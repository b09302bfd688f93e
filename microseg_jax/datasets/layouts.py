"""The habits of public datasets and of other tools, which names alone do not give away."""

import collections
import dataclasses
import re
from collections.abc import Sequence
from pathlib import Path

from microseg_jax.datasets import matching
from microseg_jax.datasets.names import Name, has_word
from microseg_jax.formats import places


def cell_tracking(names: Sequence[Name]) -> list[Name]:
    """Names "01_GT/SEG/man_seg007.tif" after its image, "01/t007.tif". The challenge's other folders are no masks."""

    def rename(name: Name) -> Name:
        found = re.search(r"(?:^|/)(\d\d)_(GT|ST|RES|ERR_SEG)(?:/SEG|/TRA)?/(\D+)(\d*)[^/]*$", name.path.as_posix())
        if not found or found[3] not in ("man_seg", "man_track", "mask") or not name.folders:
            return name
        if found[3] != "man_seg":
            return dataclasses.replace(name, role="other", folder_role="other")
        # The gold truth is people's work; the silver truth, in "01_ST", is made by models.
        words = "predicted" if found[2] == "ST" else ""
        folders, stem = (*name.folders[:-1], found[1]), f"t{found[4]}"
        return dataclasses.replace(name, folders=folders, place=folders, stem=stem, bare_stem=stem, role_words=words)

    return [rename(name) for name in names]


def object_folders(images: Sequence[Name], masks: Sequence[Name]) -> list[Name]:
    """Kaggle's "ID/masks/", with a file for each object of "ID/images/ID.png", becomes one mask: the folder."""
    samples = {image.path.parent.parent: image for image in images if image.path.stem == image.path.parent.parent.name}
    counts = collections.Counter(image.path.parent.parent for image in images)
    whole = {mask.path.parent for mask in masks if mask.bare_stem == mask.path.parent.parent.name.casefold()}
    merged = {}
    for mask in masks:
        folder = mask.path.parent
        image = samples.get(folder.parent)
        if image and counts[folder.parent] == 1 and mask.folder_role == "mask" and folder not in whole:
            mask = dataclasses.replace(mask, path=folder, stem=image.stem, bare_stem=image.bare_stem)
        merged[mask.path] = mask
    return list(merged.values())


def stack_folders(images: Sequence[Path], masks: Sequence[Path]) -> list[Path]:
    """The masks of a stack's planes become one mask: their folder, which is named after the stack."""
    stacks = {name for image in images for name in (image.name, image.stem)}
    exported = {image.parent.name for image in images if places.is_position(image.stem)}  # Each has its own mask.
    others = {mask.parent for mask in masks if not places.is_position(mask.stem)}
    folders = {mask.parent for mask in masks if mask.parent.name in stacks and mask.parent.name not in exported}
    folders -= others
    return list(dict.fromkeys(mask.parent if mask.parent in folders else mask for mask in masks))


def best_masks(images: Sequence[Name], masks: Sequence[Name], wants_classes: bool) -> list[Name]:
    """Of an image's several masks, keeps the one whose name promises most, or those that tie."""
    images = [image for image in images if not image.predicted]
    by_key = collections.defaultdict(list)
    for image in images:
        for key in (*matching.bare(image), *matching.one_folder_fewer(image)):
            by_key[key].append(image)
    image_names = {(image.folders, image.stem) for image in images}
    by_place = collections.defaultdict(list)
    for mask in masks:
        by_place[mask.place, mask.bare_stem].append(mask)

    best = []
    for rivals in by_place.values():
        fits = ([image for key in matching.bare(mask) for image in by_key.get(key, ())] for mask in rivals)
        owners = {frozenset(fitting): fitting[0] for fitting in fits if fitting}
        names = {(mask.folders, mask.stem) for mask in rivals}
        if len(rivals) == 1 or len(owners) > 1 or len(names & image_names) > 1:  # As in "day1_masks", "day2_masks".
            best += rivals
            continue
        top = max(_promise(mask, wants_classes) for mask in rivals)
        tied = [mask for mask in rivals if _promise(mask, wants_classes) == top]
        # Those that tie take one name, so that no rule prefers "masks" to "masks_v2" for its spelling.
        model = next(iter(owners.values()), tied[0]) if len(tied) > 1 else tied[0]
        best += [dataclasses.replace(mask, folders=model.folders, stem=model.stem) for mask in tied]
    return best


def may_lack_masks(images: Sequence[Name], matched: dict[Name, Name]) -> list[Name]:
    """Those of the lone `images` that their dataset is known to leave unlabelled."""
    has_test = any(image.split == "test" for image in matched)
    tracked = {image.path.parent for image, mask in matched.items() if mask.path.name.startswith("man_seg")}
    has_coco = any(mask.entry for mask in matched.values())  # Such a file lists the images of its dataset.
    return [
        image
        for image in images
        if has_coco
        or (image.split == "test" and not has_test)
        or image.path.parent in tracked
        or has_word("jpegimages", image.role_words)  # Pascal VOC has masks for a few of its images.
    ]


def _promise(mask: Name, wants_classes: bool) -> tuple[bool, ...]:
    def says(pattern: str) -> bool:
        return has_word(pattern, mask.role_words)

    objects, classes = says("instances?|inst|objects?"), says("class|classes|semantic")
    return (
        not mask.predicted,
        not says("old|backup|erode|eroded|without|vague|colou?r|rgb"),
        classes if wants_classes else objects,
        not says("binary") and (wants_classes or not classes),
        says("corrected|modify|modified|curated|revised|fixed|final|manual"),
        says("labels?"),
    )
