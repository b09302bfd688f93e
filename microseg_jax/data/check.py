"""How a user's own folder is read: the `check` command, which `train` runs too."""

from pathlib import Path
from typing import Any

from microseg_jax.data import pairing, splits
from microseg_jax.data.survey import Survey, survey
from microseg_jax.errors import UserError


def check_folder(
    root: Path, foreground: str = "", channel: int | None = None, split_seed: int = 0, group: str = ""
) -> tuple[Survey, list[str]]:
    """The survey, and each example's split."""
    found = survey(root, pairing.pair_folder(root), foreground, channel)
    try:
        assigned, notes = splits.assign(found.examples, split_seed, group)
    except UserError as error:
        assigned, notes = ["train"] * len(found.examples), []
        found.problems.append(str(error))
    found.notes += [] if found.problems else notes
    return found, assigned


def as_json(found: Survey, assigned: list[str]) -> dict[str, Any]:
    pairs = [
        {
            "image": str(example.pair.image),
            "mask": str(example.pair.mask),
            "plane": example.position,
            "height": example.height,
            "width": example.width,
            "foreground_pixels": example.foreground_pixels,
            "split": split,
        }
        for example, split in zip(found.examples, assigned, strict=True)
    ]
    return {"pairs": pairs, "problems": found.problems, "notes": found.notes}
