"""Lists a dataset's image files, and settles which of them are images and which are masks."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path

from microseg_jax.datasets import layouts, sources
from microseg_jax.datasets.names import Name, parse_folder
from microseg_jax.formats import listing


def in_one_folder(root: Path) -> tuple[listing.Listing, list[Name]]:
    found = sources.list_data(root)
    names = layouts.cell_tracking(parse_folder(root, found.images))
    # "images/cell_edge.png" is an image after all when "masks/cell_edge.png" exists.
    in_mask_folders = {(name.folders, name.stem) for name in names if name.folder_role == "mask"}
    for index, name in enumerate(names):
        if name.folder_role in ("image", None) and (name.folders, name.stem) in in_mask_folders:
            names[index] = dataclasses.replace(name, role="image")
    return found, names


def in_two_folders(
    image_root: Path, mask_root: Path, only: Sequence[Path] | None
) -> tuple[listing.Listing, list[Name]]:
    """The folder gives a file's role. One whose name disagrees is used only if it fits by a strict rule."""
    first = sources.list_data(image_root, without=mask_root) if only is None else listing.Listing(list(only), [], [])
    second = listing.classify([mask_root]) if mask_root.is_file() else sources.list_data(mask_root, without=image_root)
    names = [
        dataclasses.replace(name, role="image", derived=name.derived or name.role != "image")
        for name in parse_folder(image_root, first.images)
    ]
    masks = parse_folder(mask_root, layouts.stack_folders(first.images, second.images))
    all_derived = all(name.derived for name in masks)  # Then these are the ones that were asked for.
    names += [dataclasses.replace(name, role="mask", derived=name.derived and not all_derived) for name in masks]
    return listing.Listing([], first.foreign + second.foreign, second.others), names
