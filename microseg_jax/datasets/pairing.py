"""Tells masks from images by their folder names and suffixes, and pairs them by stem."""

import collections
import dataclasses
import re
import unicodedata
from collections.abc import Hashable, Sequence
from pathlib import Path

from microseg_jax.formats import listing
from microseg_jax.support.console import some

_MASK = r"masks?|labels?|gt[ms]?|ground[ _-]?truths?|truths?|annotations?|ann|segs?|segmentations?|targets?|binary"
_IMAGE = r"images?|imgs?|originals?|raw|inputs?|frames?|photos?|pictures?"
_OTHER = r"edges?|boundary|boundaries|contours?|overlays?"
_SPLITS = {"train": r"train|training|tr", "validation": r"val|valid|validation", "test": r"test|testing|ts"}
_AFFIXES = {
    "mask": rf"cp_masks|simple segmentation|{_MASK}",
    "other": _OTHER,
    "image": rf"pred|prediction|prob|probability|{_IMAGE}",
}


@dataclasses.dataclass(frozen=True)
class Name:
    """What a file's path says about it."""

    path: Path
    folders: tuple[str, ...]  # Without the words that tell a role: "train_masks" is "train".
    stem: str
    bare_stem: str  # Without a role's suffix or prefix, and in lower case.
    folder_role: str | None
    role: str  # "image", "mask" or "other".

    @property
    def split(self) -> str | None:
        for folder in self.folders:
            for split, words in _SPLITS.items():
                if re.fullmatch(rf"({words}) ?(data)? ?(set)?", folder):
                    return split
        return None


@dataclasses.dataclass(frozen=True)
class Pair:
    image: Path
    mask: Path | None  # None for a frame known to hold no organism.
    split: str | None = None


@dataclasses.dataclass
class Pairing:
    pairs: list[Pair]
    unmasked: list[Name]
    notes: list[str]
    problems: list[str]


def parse_folder(root: Path, paths: Sequence[Path]) -> list[Name]:
    if any(path.stem.endswith("-GTM") for path in paths):  # EMDS-5 also has masks of one organism alone.
        paths = [path for path in paths if not path.stem.endswith("-GTS")]
    return [_parse(path, root) for path in paths]


def _parse(path: Path, root: Path) -> Name:
    folders, folder_role = [], None
    for part in path.relative_to(root).parts[:-1]:
        words = " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", _normal(part)))).casefold()
        if re.fullmatch(rf"(({_MASK}|train|val|test) )?({_OTHER})( ({_MASK}|maps?))?", words):
            folder_role = "other"
        elif re.search(rf"\b({_MASK})\b", words):
            folder_role = "mask"
        elif re.search(rf"\b({_IMAGE})\b", words):
            folder_role = "image"
        if rest := " ".join(re.sub(rf"\b({_MASK}|{_IMAGE})\b", "", words).split()):
            folders.append(rest)
    stem = _without_extension(_normal(path.name))
    bare_stem, role = stem.casefold(), "image"
    for affix_role, affix in _AFFIXES.items():
        if match := re.fullmatch(rf"(.+?)[ _.-](?:{affix})|(?:{affix})(?:[ _.-]|(?=\d)|$)(.*)", bare_stem):
            bare_stem, role = _without_extension(match[1] or match[2]), affix_role
            break
    role = folder_role if folder_role in ("mask", "other") else role
    return Name(path, tuple(folders), stem, bare_stem, folder_role, role)


def _exact(name: Name) -> list[Hashable]:
    return [(name.folders, name.stem)]


def _bare(name: Name) -> list[Hashable]:
    return [(name.folders, name.bare_stem), (name.folders, name.stem.casefold())]


def _one_folder_fewer(name: Name) -> list[Hashable]:
    """For "brightfield/a.png" beside "masks/a.png"."""
    return [(name.folders[:i] + name.folders[i + 1 :], name.bare_stem) for i in range(len(name.folders))]


def match(images: Sequence[Name], masks: Sequence[Name]) -> tuple[dict[Name, Name], set[Name], list[str]]:
    """Finds each image's mask by the strictest rule that gives one. Returns matches, lone files and ambiguities."""
    matched: dict[Name, Name] = {}
    problems: list[str] = []
    lone = {*images, *masks}
    rules = ((_exact, _exact), (_bare, _bare), (_one_folder_fewer, _bare), (_bare, _one_folder_fewer))
    for image_keys, mask_keys in rules:
        index = collections.defaultdict(set)
        for mask in lone.intersection(masks):
            for key in mask_keys(mask):
                index[key].add(mask)
        claims = collections.defaultdict(list)
        for image in images:
            found = {mask for key in image_keys(image) for mask in index[key]}
            if found and image in lone:
                claims[frozenset(found)].append(image)
        for rivals, claimants in claims.items():
            lone -= {*rivals, *claimants}
            if len(rivals) == len(claimants) == 1:
                (matched[claimants[0]],) = rivals
            else:
                paths = sorted(str(name.path) for name in (*claimants, *rivals))
                problems.append(f"Cannot tell which of these belong together: {some(paths)}. Keep one image, one mask.")
    return matched, lone, problems


def pair_folder(root: Path) -> Pairing:
    found = listing.list_folder(root)
    names = parse_folder(root, found.images)
    # "images/cell_edge.png" is an image after all when "masks/cell_edge.png" exists.
    in_mask_folders = {(name.folders, name.stem) for name in names if name.folder_role == "mask"}
    by_role = collections.defaultdict(list)
    for name in names:
        has_mask = name.folder_role in ("image", None) and (name.folders, name.stem) in in_mask_folders
        by_role["image" if has_mask else name.role].append(name)

    matched, lone, problems = match(by_role["image"], by_role["mask"])
    pairs = [Pair(image.path, mask.path, image.split) for image, mask in matched.items()]
    problems += [
        f"{mask.path} has no image of its name. Add it, or remove the mask." for mask in by_role["mask"] if mask in lone
    ]
    notes = [listing.foreign_message(found.foreign)] if found.foreign else []
    if by_role["other"]:
        notes.append(f"Left out as edge maps or overlays: {some([name.path for name in by_role['other']], 2)}.")
    unmasked = [name for name in by_role["image"] if name in lone]
    if not by_role["image"] or not by_role["mask"]:
        problems, unmasked = (
            [
                f"{root} has {len(by_role['image'])} images and {len(by_role['mask'])} masks. Pass the folder "
                "that holds both, as in images/a.png with masks/a.png, or a.png with a_mask.png."
            ],
            [],
        )
    return Pairing(sorted(pairs, key=lambda pair: pair.image), unmasked, notes, problems)


def _normal(text: str) -> str:
    return unicodedata.normalize("NFC", text)  # macOS spells accents apart from their letters.


def _without_extension(name: str) -> str:
    while name.lower().endswith((*listing.READABLE, ".ome")):
        name = name.rpartition(".")[0]
    return name
