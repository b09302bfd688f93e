"""Turns a config's `data` section into a prepared dataset."""

import contextlib
import io
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow_datasets as tfds
from microseg_jax.tfds_builders.base import Builder, content_digests
from microseg_jax.tfds_builders.emds import Emds5, Emds6
from microseg_jax.tfds_builders.image_folder import ImageFolder
from microseg_jax.tfds_builders.synthetic import Synthetic
from microseg_jax.tfds_builders.tvmi3k import Tvmi3k

from microseg_jax import files, plugins
from microseg_jax.data import cache
from microseg_jax.data.frames import Dataset
from microseg_jax.errors import unknown

BUILDERS: dict[str, type[Builder]] = {
    "emds5": Emds5,
    "emds6": Emds6,
    "image_folder": ImageFolder,
    "synthetic": Synthetic,
    "tvmi3k": Tvmi3k,
}
_DEFINING = ("name", "foreground", "channel", "group", "split_seed")

tfds.disable_progress_bar()


def fingerprint(settings: Mapping[str, Any]) -> str:
    """Changes with any source file, and with any setting that shapes the records."""
    if settings["name"] not in BUILDERS:
        raise unknown("data.name", settings["name"], BUILDERS)
    builder = BUILDERS[settings["name"]]
    plugins.check_options("data.options", settings["options"], builder.options)
    source = builder.locate(settings)
    defining = [settings[key] for key in _DEFINING], builder.options(**settings["options"])
    return files.digest([str(builder.VERSION), defining, source and content_digests(source)])


def prepare(settings: Mapping[str, Any], known_fingerprint: str = "") -> Dataset:
    """Prepares the records unless they are cached. With a known fingerprint, cached data needs no source."""
    key, builder_class = known_fingerprint or fingerprint(settings), BUILDERS[settings["name"]]

    def make(folder: Path) -> None:
        with contextlib.redirect_stdout(io.StringIO()):  # TFDS prints its own progress.
            builder = builder_class(settings, builder_class.locate(settings), folder)
            builder.download_and_prepare(download_config=tfds.download.DownloadConfig(try_download_gcs=False))

    folder = cache.cached(f"{settings['name']}-{key}", make, settings["cache"])
    builder = builder_class(settings, None, folder)
    metadata = builder.info.metadata
    object_pixels, object_share = np.median(metadata["objects"] or [[0, 0]], axis=0).tolist()
    return Dataset(
        fingerprint=key,
        records={split: builder.as_data_source(split) for split in builder.info.splits},
        class_names=builder.CLASSES,
        channel=settings["channel"],
        windows=metadata["windows"],
        digests=metadata["digests"],
        object_pixels=object_pixels,
        object_share=object_share,
        notes=metadata["notes"],
        credit=builder.CREDIT,
    )
