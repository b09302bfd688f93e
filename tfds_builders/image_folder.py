"""Anybody's own folder."""

from pathlib import Path
from typing import Any

from microseg_jax.tfds_builders.base import FolderBuilder

from microseg_jax.datasets import sources
from microseg_jax.datasets.check import check_folder
from microseg_jax.datasets.survey import Survey
from microseg_jax.settings import Data
from microseg_jax.support.errors import UserError


# Unregistered, because TFDS has a class of this name.
class ImageFolder(FolderBuilder, skip_registration=True):  # type: ignore[call-arg]
    """A folder of microscope images and their masks, read as `microseg check` reports."""

    WHERE = "Pass --data=FOLDER, a folder of images and their masks, or --images=FOLDER and --masks=FOLDER."

    @classmethod
    def locate(cls, settings: Data) -> Path:
        if settings.path or not (settings.images or settings.masks):
            return super().locate(settings.model_copy(update={"images": ""}))
        if not (settings.images and settings.masks):
            raise UserError(f"data.images and data.masks go together. {cls.WHERE}")
        return cls._folder(settings.images)

    @classmethod
    def identity(cls, settings: Data) -> list[Any]:
        identity = super().identity(settings) + (["near-copies together"] if settings.near_copies_together else [])
        if not settings.path and Path(settings.masks).is_dir():
            identity.append(sources.content_digests(Path(settings.masks), settings))
        return identity

    def examine(self, root: Path) -> tuple[Survey, list[str]]:
        return check_folder(self.settings)
