"""Anybody's own folder."""

from pathlib import Path

from microseg_jax.tfds_builders.base import FolderBuilder

from microseg_jax.data.check import check_folder
from microseg_jax.data.survey import Survey


class ImageFolder(FolderBuilder, skip_registration=True):  # TFDS has a class of this name.
    """A folder of microscope images and their masks, read as `microseg check` reports."""

    def examine(self, root: Path) -> tuple[Survey, list[str]]:
        return check_folder(root, *(self.settings[key] for key in ("foreground", "channel", "split_seed", "group")))
