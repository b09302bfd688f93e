"""What all builders share: one record layout, and the way from a surveyed folder to records."""

import collections
import functools
import math
import os
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds

from microseg_jax import console, files, threads
from microseg_jax.data import listing, masks, tiff
from microseg_jax.data.frames import objects_of
from microseg_jax.data.images import read_planes
from microseg_jax.data.survey import Example, Survey, raise_problems
from microseg_jax.errors import UserError

Record = dict[str, Any]
Labelled = tuple[Record, np.ndarray]  # A record's "name", "digest", "image" and "label", and its labels [H,W].
Job = Callable[[], Iterator[Labelled]]


class Builder(tfds.core.GeneratorBasedBuilder, skip_registration=True):  # type: ignore[call-arg]
    """Records hold "image" and "mask" as encoded files, so that no bit depth is lost and no frame is inflated."""

    VERSION = tfds.core.Version("1.0.0")
    code_path = Path(__file__)  # TFDS cannot work these two out in an editable install.
    pkg_dir_path = Path(__file__).parent
    CREDIT = ""
    CLASSES: ClassVar[Sequence[str]] = ()

    def __init__(self, settings: Mapping[str, Any], source: Path | None, data_dir: Path) -> None:
        self.settings, self.source = settings, source
        super().__init__(data_dir=data_dir, file_format="array_record")

    @classmethod
    def locate(cls, settings: Mapping[str, Any]) -> Path | None:
        """The folder to read, if any."""
        return None

    @classmethod
    def recognises(cls, folder: Path) -> bool:
        """Whether `folder` is a copy of this very dataset."""
        return False

    @classmethod
    def options(cls) -> dict[str, Any]:
        """Its parameters are the keys of `data.options`; it returns them with the defaults filled in."""
        return {}

    def jobs(self) -> Mapping[str, Sequence[Job]]:
        """For each split, functions that each yield the frames of one file."""
        raise NotImplementedError

    def _features(self) -> dict[str, Any]:
        return {
            "name": tfds.features.Text(),
            "label": tfds.features.ClassLabel(names=self.CLASSES or ["organism"]),
            "image": tfds.features.Scalar(np.str_),
            "mask": tfds.features.Scalar(np.str_),
        }

    def _encode_labels(self, labels: np.ndarray) -> Record:
        return {"mask": tiff.encode(labels * np.uint8(255) if labels.dtype == bool else labels)}

    def _info(self) -> tfds.core.DatasetInfo:
        return tfds.core.DatasetInfo(
            builder=self,
            description=self.__doc__,
            citation=self.CREDIT,
            features=tfds.features.FeaturesDict(self._features()),
            metadata=tfds.core.MetadataDict(notes=[], windows={}, digests={}, objects=[]),
        )

    def _split_generators(self, dl_manager: Any) -> dict[str, Any]:
        return {split: self._generate_examples(split, jobs) for split, jobs in self.jobs().items() if jobs}

    def _generate_splits(self, dl_manager: Any, download_config: Any) -> list[tfds.core.SplitInfo]:
        """Streams records to disk. TFDS's shuffler holds a gigabyte of them, and needs TensorFlow for more."""
        written = []
        for split, records in self._split_generators(dl_manager).items():
            template = self._get_filename_template(split_name=split)
            path = template.sharded_filepath(shard_index=0, num_shards=1)
            serialized = ((key, self.info.features.serialize_example(record)) for key, record in records)
            self._example_writer().write(path, serialized)
            count = len(self.info.metadata["digests"][split])
            written.append(tfds.core.SplitInfo(split, [count], path.stat().length, template))
        return written

    def _generate_examples(self, split: str, jobs: Sequence[Job]) -> Iterator[tuple[str, Record]]:
        def run(job: Job) -> list[tuple[Record, list[float] | None]]:
            return [({"label": 0} | record | self._encode_labels(labels), _size(labels)) for record, labels in job()]

        digests = self.info.metadata["digests"].setdefault(split, {})
        for results in console.progress(threads.ordered_map(run, jobs), f"Preparing {split}", total=len(jobs)):
            for record, size in results:
                digests[record["name"]] = record.pop("digest")
                self.info.metadata["objects"] += [size] if size and split == "train" else []
                yield record["name"], record


class FolderBuilder(Builder, skip_registration=True):  # type: ignore[call-arg]
    """A dataset that lies in a folder. A subclass surveys it and gives each example's split."""

    WHERE = "Pass --data=FOLDER, a folder of images and their masks."
    OTHER = "For a folder of other images, pass --config.data.name=image_folder."

    @classmethod
    def locate(cls, settings: Mapping[str, Any]) -> Path:
        if not settings["path"]:
            raise UserError(f"The dataset '{settings['name']}' needs your copy of it. {cls.WHERE}")
        if files.is_remote(settings["path"]) or not Path(settings["path"]).expanduser().is_dir():
            raise UserError(f"{settings['path']} is not a folder on this machine. {cls.WHERE}")
        return Path(settings["path"]).expanduser().resolve()

    def examine(self, root: Path) -> tuple[Survey, list[str]]:
        raise NotImplementedError

    def label(self, example: Example) -> int:
        return 0

    def jobs(self) -> Mapping[str, Sequence[Job]]:
        assert self.source
        found, splits = self.examine(self.source)
        raise_problems(found.problems)
        self.info.metadata.update(notes=found.notes, windows=found.windows)
        planes = collections.defaultdict(list)
        for example, split in zip(found.examples, splits, strict=True):
            planes[split, example.pair].append(example)
        jobs: dict[str, list[Job]] = collections.defaultdict(list)
        for (split, _), examples in planes.items():
            jobs[split].append(functools.partial(self._read, examples, found))
        return jobs

    def _read(self, examples: list[Example], found: Survey) -> Iterator[Labelled]:
        assert found.encoding
        pair = examples[0].pair
        images = read_planes(pair.image, self.settings["channel"])
        mask_planes = read_planes(pair.mask) if pair.mask else None
        for example in examples:
            labels = np.zeros((example.height, example.width), bool)
            if mask_planes:
                labels = found.encoding.labels(masks.values_of(next(mask_planes)), example.mask.soft)
            image = tiff.encode(next(images).pixels) if example.position else pair.image.read_bytes()
            name = example.name.encode(errors="replace").decode()
            yield {"name": name, "digest": example.digest, "image": image, "label": self.label(example)}, labels


def content_digests(root: Path) -> list[tuple[str, str]]:
    """Every image file's name and content: a change that keeps a file's size and date still counts."""
    paths = listing.list_folder(root).images

    def digest(path: Path) -> tuple[str, str]:
        return path.relative_to(root).as_posix(), files.file_digest(path) if os.access(path, os.R_OK) else ""

    return list(threads.ordered_map(digest, paths))


def _size(labels: np.ndarray) -> list[float] | None:
    """The diameter of a frame's median object, in pixels and as a share of the frame's side."""
    if not labels.any():
        return None
    diameter = statistics.median(float(region.equivalent_diameter_area) for region in objects_of(labels))
    return [diameter, diameter / math.sqrt(labels.size)]
