"""Cuts round objects apart by their shape alone, for models that never learned to tell them apart."""

import numpy as np
from scipy import ndimage
from skimage.measure import label
from skimage.morphology import local_maxima, reconstruction
from skimage.segmentation import watershed

from microseg_jax.annotation import Annotation

_NECK = 0.2  # A body is cut where it narrows by this share of its greatest radius between two bulges.


def split_touching(annotation: Annotation) -> Annotation:
    instances, count = annotation.instances.copy(), annotation.count
    for number, box in enumerate(ndimage.find_objects(instances), start=1):
        parts = _parts(instances[box] == number)
        instances[box][parts > 1] = count - 1 + parts[parts > 1]
        count += parts.max() - 1
    return Annotation(instances)


def _parts(body: np.ndarray) -> np.ndarray:
    depth = ndimage.distance_transform_edt(np.pad(body, 1))
    flooded = reconstruction(depth - max(_NECK * depth.max(), 1), depth)
    markers = label(local_maxima(flooded) & (depth > 0))
    if markers.max() < 2:
        return body.astype(np.int32)
    return watershed(-depth, markers, mask=depth > 0, connectivity=2)[1:-1, 1:-1]
