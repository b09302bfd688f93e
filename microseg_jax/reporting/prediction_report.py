"""report.html of `predict`."""

import array
import collections
import heapq
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from microseg_jax.reporting import pages, pictures, plots

_GALLERY = 100
_UNITS = {"um": "\xb5m", "px": "pixels"}


def render(
    folder: Path,
    images: Sequence[Mapping[str, Any]],
    objects: Iterable[Mapping[str, Any]],
    options: Mapping[str, Any],
    failures: Sequence[str],
) -> str:
    sizes: dict[tuple[str, str], array.array[float]] = collections.defaultdict(lambda: array.array("f"))
    for row in objects:
        for size in ("area", "length", "width"):
            sizes[size, _UNITS[row["unit"]]].append(row[size])
    charts = [
        plots.histogram(size.title(), unit + "\xb2" * (size == "area" and unit != "pixels"), values)
        for (size, unit), values in sizes.items()
    ]
    doubtful = heapq.nlargest(_GALLERY, images, key=lambda row: row["uncertainty"])
    gallery = [
        {
            **row,
            "preview": pictures.data_uri((folder / row["preview"]).read_bytes()),
            "link": quote(os.fsencode(row["overlay"])),
        }
        for row in doubtful
    ]
    return pages.render(
        "predictions.html", images=images, gallery=gallery, charts=charts, options=options, failures=failures
    )
