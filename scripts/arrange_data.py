"""Arranges public datasets as the folders that docs/results.md trains on: python scripts/arrange_data.py DATA OUT

worms    BBBC010/images with the labels in BBBC010-worms; every fifth well, from the first, is the test
wells    the same, with only three wells to train on and one to validate on
chamber  the one dense frame of microbes/ecoli-chamber
mosaics  EMDS-5's images side by side, with one species labelled and the other twenty as its look-alikes

EMDS-5, DSB2018 and each folder of DATA/microbes are linked as they are. The bundled model's card credits them.
"""

import itertools
import shutil
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from microseg_jax.tfds_builders import emds
from PIL import Image

DENSE_FRAME = "train_t65.png"
TARGET = "g08"  # Paramecium.
TARGET_SHARE = 0.15  # Of a mosaic's cells.
CELL, CELLS_ACROSS = 128, 4
MOSAICS = {"train": 60, "validation": 12, "test": 20}


def place(folder: Path, split: str, kind: str, name: str) -> Path:
    (folder / split / kind).mkdir(parents=True, exist_ok=True)
    return folder / split / kind / name


def copy(image: Path, mask: Path, folder: Path, split: str) -> None:
    shutil.copyfile(image, place(folder, split, "images", image.name))
    shutil.copyfile(mask, place(folder, split, "masks", mask.name))


def worms(data: Path, out: Path, others: Iterator[str]) -> None:
    """`others` gives the split of each well that is not in the test, for as long as it lasts."""
    for index, image in enumerate(sorted((data / "BBBC010/images").iterdir())):
        if not (split := next(others, None) if index % 5 else "test"):
            continue
        (labels,) = (data / "BBBC010-worms").glob(f"{image.stem}.*")
        copy(image, labels, out, split)


def mosaics(source: Path, out: Path) -> None:
    """Each split's mosaics show only that split's images of EMDS-5."""
    random, assigned = np.random.default_rng(0), emds.split_names(0, 20)
    for split, count in MOSAICS.items():
        targets = [name for name in assigned if assigned[name] == split and TARGET in name]
        others = [name for name in assigned if assigned[name] == split and TARGET not in name]
        for number in range(count):
            image, mask = (Image.new(mode, (CELL * CELLS_ACROSS,) * 2) for mode in ("RGB", "1"))
            for row, column in np.ndindex(CELLS_ACROSS, CELLS_ACROSS):
                name = random.choice(targets if random.random() < TARGET_SHARE else others)
                corner, turn = (CELL * column, CELL * row), 90 * random.integers(4)
                image.paste(cell(source / "EMDS5-Original" / name, turn), corner)
                if TARGET in name:
                    truth = cell(source / "EMDS5-GTM" / name.replace(".png", "-GTM.png"), turn)
                    mask.paste(truth.convert("1", dither=Image.Dither.NONE), corner)
            image.save(place(out, split, "images", f"{number:02}.png"))
            mask.save(place(out, split, "masks", f"{number:02}.png"))


def cell(path: Path, turn: int) -> Image.Image:
    return Image.open(path).convert("RGB").resize((CELL, CELL), Image.Resampling.BILINEAR).rotate(turn)


if __name__ == "__main__":
    data, out = map(Path, sys.argv[1:])
    worms(data, out / "worms", itertools.repeat("train"))
    worms(data, out / "wells", iter(["train", "train", "train", "validation"]))
    for folder in (data / "EMDS-5", data / "DSB2018", *(data / "microbes").iterdir()):
        (out / folder.name).symlink_to(folder.absolute())
    chamber = data / "microbes/ecoli-chamber"
    copy(chamber / "images" / DENSE_FRAME, chamber / "masks" / DENSE_FRAME, out, "chamber")
    mosaics(data / "EMDS-5", out / "mosaics")
