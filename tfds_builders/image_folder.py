"""Anybody's own folder."""

from pathlib import Path

from microseg_jax.tfds_builders.base import FolderBuilder

from microseg_jax.datasets.check import check_folder
from microseg_jax.datasets.survey import Survey


# Unregistered, because TFDS has a class of this name.
class ImageFolder(FolderBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A folder of microscope images and their masks, read as `microseg check` reports."""

    def examine(self, root: Path) -> tuple[Survey, list[str]]:
        return check_folder(self.settings)
