"""Turns a config's `data` section into a prepared dataset."""

import contextlib
import io
from pathlib import Path

import numpy as np
import tensorflow_datasets as tfds
from microseg_jax.tfds_builders.base import Builder
from microseg_jax.tfds_builders.emds import Emds5, Emds6
from microseg_jax.tfds_builders.image_folder import ImageFolder
from microseg_jax.tfds_builders.synthetic import Synthetic
from microseg_jax.tfds_builders.tvmi3k import Tvmi3k

from microseg_jax.datasets import cache, sources
from microseg_jax.datasets.frames import Dataset
from microseg_jax.datasets.sizes import ObjectSizes
from microseg_jax.settings import Data
from microseg_jax.support import files, plugins
from microseg_jax.support.errors import unknown

BUILDERS: dict[str, type[Builder]] = {
    "emds5": Emds5,
    "emds6": Emds6,
    "image_folder": ImageFolder,
    "synthetic": Synthetic,
    "tvmi3k": Tvmi3k,
}
_RECORDS_VERSION = 6  # Part of the cache key, and not of the fingerprint that workdirs store.
_DEFINING = ("name", "foreground", "channel", "group", "split_seed")

tfds.disable_progress_bar()


def fingerprint(settings: Data) -> str:
    """Changes with any source file, and with any setting that shapes the records."""
    if settings.name not in BUILDERS:
        raise unknown("data.name", settings.name, BUILDERS)
    builder = BUILDERS[settings.name]
    plugins.check_options("data.options", settings.options, builder.options)
    source = builder.locate(settings)
    defining = [getattr(settings, key) for key in _DEFINING], builder.options(**settings.options)
    contents = source and sources.content_digests(source, settings)
    return files.digest([str(builder.VERSION), defining, contents, *builder.identity(settings)])


def prepare(settings: Data, known_fingerprint: str = "", whole: bool = False) -> Dataset:
    """Prepares the records unless they are cached. With a known fingerprint, cached data needs no source.

    With `whole`, no image is cut into parts to fill the splits: for scoring every image.
    """
    key = f"{known_fingerprint or fingerprint(settings)}-{_RECORDS_VERSION}{'-whole' if whole else ''}"
    builder_class = BUILDERS[settings.name]

    def make(folder: Path) -> None:
        with contextlib.redirect_stdout(io.StringIO()):  # TFDS prints its own progress.
            builder = builder_class(settings, builder_class.locate(settings), folder, whole)
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))

    folder = cache.cached(f"{settings.name}-{key}", make, settings.cache)
    builder = builder_class(settings, None, folder)
    metadata = builder.info.metadata
    return Dataset(
        key=key,
        records={split: builder.as_data_source(split) for split in builder.info.splits},
        categories=builder.CATEGORIES,
        class_names=metadata["class_names"],
        separates_objects=metadata["separates_objects"],
        channel=settings.channel,
        intensity=metadata["intensity"],
        marks=metadata["marks"],
        objects=ObjectSizes(*np.median(metadata["objects"] or [ObjectSizes()], axis=0).tolist()),
        notes=metadata["notes"],
        credit=builder.CREDIT,
    )
