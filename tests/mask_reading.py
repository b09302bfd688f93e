"""Reads a set of masks as a dataset would, and draws labels to read."""

import numpy as np
import pytest

from microseg_jax.formats import encoding, masks
from microseg_jax.formats.images import read_planes
from microseg_jax.support.errors import UserError

COLOURS = np.array([[0, 0, 0], *np.random.default_rng(0).integers(30, 255, (9, 3))], np.uint8)


def read(arrays, foreground="", unlabelled="", lossy=False):
    summaries = {f"m{index}": masks.summarise(values, lossy) for index, values in enumerate(arrays)}
    settled = encoding.settle(summaries, foreground, unlabelled)
    found = [settled.annotation(*pair) for pair in zip(arrays, summaries.values(), strict=True)]
    assert [each.mask.sum() for each in found] == [settled.foreground_pixels(s) for s in summaries.values()]
    assert all(each.areas().all() and each.instances.dtype == np.int32 for each in found)
    return settled, found


def read_files(paths, foreground=""):
    planes = [next(read_planes(path)) for path in paths]
    return read([masks.values_of(plane) for plane in planes], foreground, lossy=planes[0].lossy)


def refusal(arrays, **flags):
    with pytest.raises(UserError) as error:
        read(arrays, **flags)
    return str(error.value)
