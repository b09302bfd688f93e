"""The files that sum up a results folder: the two tables, the settings and the report."""

import dataclasses
import itertools
import json
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

from microseg_jax import __version__
from microseg_jax.analysis.ledger import MISSING
from microseg_jax.analysis.measurements import Measurement
from microseg_jax.analysis.method import Method
from microseg_jax.analysis.output_folder import OutputFolder
from microseg_jax.analysis.records import PlaneRecord, Record, Summary
from microseg_jax.reporting import prediction_report
from microseg_jax.support import files

_NAMES = ("objects.csv", "images.csv", "settings.json", "report.html")
_SIZES = [field.name for field in dataclasses.fields(Measurement) if not field.name.startswith("class")]
_SUMMARY = [field.name for field in dataclasses.fields(Summary)]


def write(
    folder: OutputFolder, records: Sequence[Record], method: Method, notes: list[str], failures: Sequence[str]
) -> str:
    """Returns the report's name, and adds to `notes` where a file of the user's has taken a name."""
    names = {name: _free_name(folder, name) for name in _NAMES}
    notes += [
        f"{name} is yours or was changed by you, so it is left as it is. The current one is {used}."
        for name, used in names.items()
        if used != name
    ]
    ordered = sorted(records, key=lambda record: PurePosixPath(record.name))
    planes = [(record, plane) for record in ordered for plane in record.planes]
    images = [_image_row(folder, record, plane, method) for record, plane in planes]
    sizes = prediction_report.Sizes()

    def objects() -> Iterator[dict[str, Any]]:  # One plane's at a time, since there may be millions.
        for record, plane in planes:
            identity = _identity(record, plane)
            for row in json.loads(folder.stored(plane.objects).read_bytes()):
                row["class"] = row["class_name"]
                sizes.add(row)
                yield row | identity

    class_columns = ["class", "class_confidence"] if method.class_names else []
    class_counts = [f"count_{name}" for name in method.class_names]
    image_columns = ["image", "plane", *_SUMMARY, "mask", *class_counts, "corrected"]
    made_by = {
        "version": __version__,
        "model": method.name,
        "model_digest": method.digest,
        "separates_objects": method.separates_objects,
        "classes": list(method.class_names),
        "settings": method.settings,
    }
    contents = {
        "objects.csv": files.csv_bytes(["image", "plane", *_SIZES, *class_columns, "corrected"], objects()),
        "images.csv": files.csv_bytes(image_columns, images),
        "settings.json": (json.dumps(made_by, indent=1) + "\n").encode(),
        "report.html": prediction_report.render(images, sizes, made_by, names, notes, failures).encode(
            errors="replace"
        ),
    }
    for name, content in contents.items():
        folder.ledger.write(names[name], content)
        for spare in itertools.takewhile(folder.ledger.knows, _spare_names(name)):
            if spare != names[name]:
                folder.ledger.remove(spare)
    return names["report.html"]


def _free_name(folder: OutputFolder, name: str) -> str:
    return next(filter(folder.ledger.may_replace, itertools.chain([name], _spare_names(name))))


def _spare_names(name: str) -> Iterator[str]:
    return (name.replace(".", f"-{number}.") for number in itertools.count(2))


def _identity(record: Record, plane: PlaneRecord) -> dict[str, Any]:
    return {"image": record.image, "plane": plane.position, "corrected": bool(plane.corrected)}


def _image_row(folder: OutputFolder, record: Record, plane: PlaneRecord, method: Method) -> dict[str, Any]:
    return {
        **_identity(record, plane),
        **vars(plane.summary),
        **{f"count_{name}": plane.class_counts.get(name, 0) for name in method.class_names},
        "mask": record.path("masks", plane.position),
        "overlay": None if plane.files["overlays"] == MISSING else record.path("overlays", plane.position),
        "preview": folder.stored(plane.preview),
    }
