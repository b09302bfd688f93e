"""Finds the image files in a folder."""

import dataclasses
import os
from collections.abc import Callable
from pathlib import Path

from microseg_jax.support.console import some
from microseg_jax.support.errors import UserError

READABLE = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".btf", ".webp")
_FOREIGN = (
    *(".czi", ".nd2", ".lif", ".lsm", ".oib", ".oir", ".vsi", ".ims", ".zvi", ".dv", ".svs", ".ndpi", ".dcm", ".heic"),
    *(".avi", ".mp4", ".mov", ".mkv", ".wmv", ".mpg", ".mpeg", ".webm"),
)


@dataclasses.dataclass(frozen=True)
class Listing:
    images: list[Path]
    foreign: list[Path]  # Microscope and video formats that we do not read.


def list_folder(root: Path, skip: Callable[[Path], bool] = lambda folder: False) -> Listing:
    """Everything under `root`, in name order, without hidden files and clutter."""
    if not root.is_dir():
        raise UserError(f"{root} is not a folder. Check the path; an archive must be unpacked first.")
    found: list[Path] = []
    for place, folders, names in os.walk(root, onerror=_refuse, followlinks=True):
        here = Path(place)
        folders[:] = [name for name in folders if _visible(name) and not (skip(here / name) or _loops(here / name))]
        found += [here / name for name in names if _visible(name)]
    return classify(sorted(found))


def classify(paths: list[Path]) -> Listing:
    return Listing(*([path for path in paths if path.suffix.lower() in kind] for kind in (READABLE, _FOREIGN)))


def foreign_message(paths: list[Path]) -> str:
    return f"Cannot read this format: {some(paths, 20)}. Export to TIFF or OME-TIFF, for example with Fiji."


def _visible(name: str) -> bool:
    return not name.startswith(".") and name not in ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def _loops(folder: Path) -> bool:
    return folder.is_symlink() and any(parent.resolve().is_relative_to(folder.resolve()) for parent in folder.parents)


def _refuse(error: OSError) -> None:
    raise UserError(f"Cannot list {error.filename}: {error.strerror}. Check its permissions.")
