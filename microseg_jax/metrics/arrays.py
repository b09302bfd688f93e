"""The scores of `evaluate`, for masks that a program holds as arrays."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from microseg_jax.annotation import Annotation
from microseg_jax.metrics.scores import ImageScore, score_image, summarise
from microseg_jax.support.errors import UserError


def score(predicted: ArrayLike, truth: ArrayLike) -> dict[str, float]:
    """Every score of one image, under the keys of metrics.json.

    Args:
        predicted: [H,W]. Booleans are a mask, whose connected parts are its objects. Integers number the objects,
            with 0 as the background; but uint8 with only one other value, such as 255, is a mask. Floats are
            probabilities, which are cut at one half.
        truth: [H,W], in any of those forms.

    Example:
        >>> import microseg_jax as ms
        >>> scores = ms.metrics.score([[1, 1, 0, 0]], [[1, 1, 2, 2]])
        >>> round(scores["dice"], 2), scores["object_recall"]
        (0.67, 0.5)
    """
    return score_all([predicted], [truth])


def score_all(predicted: Iterable[ArrayLike], truth: Iterable[ArrayLike]) -> dict[str, float]:
    """As `score`, over many images or a batch [B,H,W]. "dice" pools their pixels, and "dice_per_image" does not."""
    return summarise([_scored(*map(_plane, pair)) for pair in zip(predicted, truth, strict=True)])


def _scored(predicted: np.ndarray, truth: np.ndarray) -> ImageScore:
    if predicted.shape != truth.shape:
        raise UserError(f"The prediction is {predicted.shape}, and the truth {truth.shape}. Give them one size.")
    return score_image("", _objects(predicted), _objects(truth), predicted if predicted.dtype.kind == "f" else None)


def _plane(values: ArrayLike) -> np.ndarray:
    plane = np.asarray(values)
    plane = plane[..., 0] if plane.ndim == 3 and plane.shape[-1] == 1 else plane
    if plane.ndim != 2:
        raise UserError(f"An image to score must be [H,W] or [H,W,1], and this is {plane.shape}. See score_all.")
    if plane.dtype.kind in "biu":
        return plane
    if not (plane.min() >= 0 and plane.max() <= 1):
        raise UserError("Floats must be probabilities from 0 to 1. Take the sigmoid of logits, or cast labels to int.")
    return plane.astype(np.float32)


def _objects(plane: np.ndarray) -> Annotation:
    is_binary = plane.dtype == np.uint8 and np.isin(plane, (0, plane.max())).all()
    if is_binary or plane.dtype.kind in "bf":
        return Annotation.of_mask(plane > 0.5)
    return Annotation.of_labels(plane)
