"""The parts of a results folder, which `predict` fills and every reader of datasets must pass over."""

from typing import Literal

HIDDEN = ".microseg"  # Marks a results folder.
PASS_OVER = ".microseg-pass-over"  # Marks a folder that is read only where it is named, such as the viewer's.
CORRECTIONS = "corrections"  # The viewer's folder, among the images.
Product = Literal["masks", "overlays", "probability", "uncertainty", "labels", "rois", "geojson", "maps"]
ENDINGS: dict[Product, str] = {
    "masks": ".png",
    "overlays": ".jpg",
    "probability": ".png",
    "uncertainty": ".png",
    "labels": ".tif",
    "rois": ".zip",
    "geojson": ".geojson",
    "maps": ".tif",
}
