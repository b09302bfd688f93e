"""One result as the bytes of each file that `predict` can write."""

import io
import zipfile
from collections.abc import Callable

import numpy as np
import roifile
import skimage
import tifffile
from scipy import ndimage

from microseg_jax.analysis.result import Result
from microseg_jax.reporting import pictures


def _labels(result: Result) -> bytes:
    buffer = io.BytesIO()
    dtype = np.uint16 if result.labels.max() < 2**16 else np.uint32
    tifffile.imwrite(buffer, result.labels.astype(dtype), compression="zlib")
    return buffer.getvalue()


def _rois(result: Result) -> bytes:
    """Each object's outer outline, named by its number, for ImageJ's ROI Manager."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for region in skimage.measure.regionprops(result.labels, cache=False):
            body = ndimage.binary_fill_holes(np.pad(region.image, 1))
            outline = max(skimage.measure.find_contours(body, 0.5, fully_connected="high"), key=len)
            # Less the padding; ImageJ puts a pixel's centre at +0.5.
            points = skimage.measure.approximate_polygon(outline, 0.01)[:-1] + region.bbox[:2] - 0.5
            roi = roifile.ImagejRoi.frompoints(points[:, ::-1], name=str(region.label))
            archive.writestr(f"{region.label}.roi", roi.tobytes())
    return buffer.getvalue()


# Folder -> ending, and the file's content.
EXPORTS: dict[str, tuple[str, Callable[[Result], bytes]]] = {
    "masks": (".png", lambda result: pictures.png(result.mask * np.uint8(255))),
    "probability": (".png", lambda result: pictures.png(pictures.grey_levels(result.probability))),
    "uncertainty": (".png", lambda result: pictures.png(pictures.grey_levels(result.uncertainty))),
    "labels": (".tif", _labels),
    "rois": (".zip", _rois),
}
