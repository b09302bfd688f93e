"""The `predict` command: image files in; masks, tables and a report out."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path, PurePosixPath

from microseg_jax.analysis import batch, inputs
from microseg_jax.analysis.method import Method, Request
from microseg_jax.inference.segmenter import Segmenter

SAMPLE = Path(__file__).with_name("cell.png")  # A cell in saline (Müller et al., 2018); CC0.


def predict(paths: Sequence[Path], out: Path, segmenter: Segmenter, request: Request) -> None:
    """Finishes every input that it can, and then raises if any failed."""
    found = inputs.find([path for path in paths if path != SAMPLE])
    if SAMPLE in paths:  # Its folder has no say in the names.
        found.images.append(inputs.Input(SAMPLE, PurePosixPath(SAMPLE.name)))
    channel = segmenter.channel if request.channel is None else request.channel
    method = Method(
        find=lambda plane, pixel_size: segmenter(plane.pixels, pixel_size),
        name=segmenter.name,
        digest=segmenter.digest(),
        options=vars(segmenter.options),
        **dataclasses.replace(request, channel=channel).for_method(),
        channel_is_remembered=request.channel is None,
        class_names=segmenter.spec.class_names,
        separates_objects=segmenter.separates_objects,
    )
    batch.update(out, found, method, request.save)
