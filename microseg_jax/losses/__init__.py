"""Pure loss terms, `(logits, target, *, options) -> [B]`, and the objective that weighs them."""

from microseg_jax.losses.terms import (
    bce,
    cldice,
    dice,
    focal,
    focal_tversky,
    iou,
    lovasz_hinge,
    poly1,
    pooled_dice,
    structure,
    tversky,
    weighted_balanced,
    weighted_balanced_printed,
    weighted_iou,
)

__all__ = [
    "bce",
    "cldice",
    "dice",
    "focal",
    "focal_tversky",
    "iou",
    "lovasz_hinge",
    "poly1",
    "pooled_dice",
    "structure",
    "tversky",
    "weighted_balanced",
    "weighted_balanced_printed",
    "weighted_iou",
]
