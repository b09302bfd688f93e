"""The `predict` command: image files in; masks, tables and a report out."""

import contextlib
import dataclasses
import os
import threading
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath

import filelock
import numpy as np
import skimage

from microseg_jax.analysis import output_folder
from microseg_jax.analysis.exports import EXPORTS
from microseg_jax.analysis.measurements import Measurement
from microseg_jax.analysis.output_folder import RECORDS, Input, OutputFolder, Record
from microseg_jax.formats import listing
from microseg_jax.formats.images import read_planes
from microseg_jax.formats.plane import Plane
from microseg_jax.inference.segmenter import Segmenter
from microseg_jax.reporting import pictures, prediction_report
from microseg_jax.support import console, files, threads
from microseg_jax.support.errors import UserError

SAMPLE = Path(skimage.__file__).parent / "data" / "cell.png"  # A cell in saline (Müller et al., 2018); CC0.
_OBJECT_COLUMNS = ("image", "plane", *(field.name for field in dataclasses.fields(Measurement)))
_IMAGE_COLUMNS = ("image", "plane", "count", "covered_share", "uncertainty", "height", "width", "pixel_size_um", "mask")
_LARGE_PIXELS = 16_000_000


@dataclasses.dataclass(frozen=True)
class Request:
    save: Sequence[str] = ()  # Keys of EXPORTS, beyond the masks.
    channel: int | None = None
    pixel_size: float | None = None  # Micrometres; overrides the files' metadata.


def predict(paths: Sequence[Path], out: Path, segmenter: Segmenter, request: Request) -> None:
    """Finishes every input that it can, and then raises if any failed."""
    inputs, foreign = _find_inputs(paths)
    folder = OutputFolder(out, inputs)
    try:
        lock = filelock.FileLock(out / RECORDS / "lock").acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(f"Another `predict` is writing to {out}. Wait for it, or choose another --out.") from None
    with lock:
        job = _Job(segmenter, request, folder, folder.names(inputs))
        outcomes = list(console.progress(threads.ordered_map(job.run, inputs), "Segmenting", total=len(inputs)))
        failures = [str(outcome) for outcome in outcomes if isinstance(outcome, UserError)]
        failures += [listing.foreign_message(foreign)] if foreign else []
        failed = {
            job.names[item] for item, outcome in zip(inputs, outcomes, strict=True) if isinstance(outcome, UserError)
        }
        job.write_tables(failed, failures)
    console.say(
        f"Segmented {outcomes.count(True)} files; {outcomes.count(False)} were done before. Open {out / 'report.html'}"
    )
    if failures:
        raise UserError("\n- ".join(["Some files could not be read; all the others are done:", *failures]))


def _find_inputs(paths: Sequence[Path]) -> tuple[list[Input], list[Path]]:
    inputs: dict[Path, Input] = {}
    foreign = []
    for given in (Path(os.path.abspath(path.expanduser())) for path in paths):
        if not given.exists():
            raise UserError(f"{given} does not exist. Check the path.")
        if given.is_dir():
            root, found = given, listing.list_folder(given, skip=output_folder.is_product)
        else:
            root, found = given.parent, listing.classify([given])
        foreign += found.foreign
        for path in found.images:
            inputs.setdefault(path, Input(path, PurePosixPath(path.relative_to(root).as_posix())))
    if not inputs:
        cause = listing.foreign_message(foreign) if foreign else f"We read {', '.join(listing.READABLE)}."
        raise UserError(f"No images to segment in {console.some(paths)}. {cause}")
    return list(inputs.values()), foreign


class _Job:
    def __init__(self, segmenter: Segmenter, request: Request, folder: OutputFolder, names: dict[Input, str]) -> None:
        self.segmenter, self.request, self.folder, self.names = segmenter, request, folder, names
        self.channel = segmenter.channel if request.channel is None else request.channel
        self.settings = files.digest(
            [segmenter.saved.digest(), vars(segmenter.options), self.channel, request.pixel_size]
        )
        self._one_large_plane = threading.Lock()  # Threads share small images; several large ones would fill memory.

    def run(self, item: Input) -> bool | UserError:
        """True if the input was segmented now, and False if that was done before."""
        try:
            content = files.file_digest(item.path)
        except OSError as error:
            return UserError(f"{item.path}: {error.strerror}. Check the file and its permissions.")
        record = Record(self.names[item], str(item.path), content, self.settings)
        earlier = self.folder.record(record.name)
        if earlier and self._still_holds(earlier, record):
            if earlier.source != record.source:
                self.folder.commit(dataclasses.replace(earlier, source=record.source))
            return False
        try:
            for plane in read_planes(item.path, self.channel):
                if earlier and not record.files:
                    self.folder.discard(earlier)
                large = plane.pixels[..., 0].size > _LARGE_PIXELS
                with self._one_large_plane if large else contextlib.nullcontext():
                    self._segment(plane, record)
        except UserError as error:
            return error
        self.folder.commit(record)
        return True

    def _still_holds(self, earlier: Record, wanted: Record) -> bool:
        return (
            (earlier.content, earlier.settings) == (wanted.content, wanted.settings)
            and {name.partition("/")[0] for name in earlier.files}.issuperset(self.request.save)
            and all((self.folder.root / name).exists() for name in earlier.files)
        )

    def _segment(self, plane: Plane, record: Record) -> None:
        name = f"{record.name}/{plane.position}".rstrip("/")

        def write(relative: str, content: bytes) -> str:
            files.write(self.folder.root / relative, content)
            record.files.append(relative)
            return relative

        result = self.segmenter(plane.pixels, self.request.pixel_size or plane.pixel_size)
        for product in dict.fromkeys(("masks", *self.request.save)):
            ending, encode = EXPORTS[product]
            write(f"{product}/{name}{ending}", encode(result))
        centres = [(row.centroid_x, row.centroid_y) for row in result.objects]
        overlay = pictures.outlined(self.segmenter.rgb(plane.pixels), result.labels, centres)
        row = {"image": output_folder.table_name(record.name, record.source), "plane": plane.position}
        record.objects += [row | vars(measurement) for measurement in result.objects]
        height, width = result.labels.shape
        record.images.append(
            row
            | {
                "count": len(result.objects),
                "covered_share": int(np.count_nonzero(result.labels)) / (height * width),
                "uncertainty": float(result.uncertainty.mean()),
                "height": height,
                "width": width,
                "pixel_size_um": result.pixel_size,
                "mask": f"masks/{name}.png",
                "overlay": write(f"overlays/{name}.jpg", pictures.jpeg(overlay)),
                "preview": write(f"{RECORDS}/previews/{name}.jpg", pictures.preview(overlay, result.uncertainty)),
            }
        )

    def write_tables(self, failed: set[str], failures: list[str]) -> None:
        """The tables cover all that this model and these settings have made in the folder, in any run."""
        root = self.folder.root

        def current() -> Iterator[Record]:  # Read anew each time, so that no table of objects is held in memory.
            return (r for r in self.folder.records() if r.settings == self.settings and r.name not in failed)

        images = [row for record in current() for row in record.images]
        files.write_csv(root / "images.csv", _IMAGE_COLUMNS, images)
        files.write_csv(root / "objects.csv", _OBJECT_COLUMNS, (row for record in current() for row in record.objects))
        if others := sum(record.settings != self.settings for record in self.folder.records()):
            console.say(
                f"{others} earlier results in {root} came from another model or settings, and are not in the tables."
            )
        objects = (row for record in current() for row in record.objects)
        page = prediction_report.render(root, images, objects, vars(self.segmenter.options), failures)
        files.write(root / "report.html", page)
