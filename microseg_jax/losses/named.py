"""The objectives that `config.loss` can name, as plain data.

An entry says which term reads which outputs, against which target, at what weight and with which options.
"""

from typing import Any

Entries = dict[str, dict[str, Any]]

# An objective fits every network: it skips those of these outputs that a network lacks.
AUXILIARY_OUTPUTS = ("first", "mid", "uncertainty", "coarse", "edge")


def around(term: str, weight: float = 1.0, mid: str = "poly1") -> Entries:
    """`term` on every full-size mask, and the papers' own terms on the other outputs."""
    return {
        "mask": {"term": term, "outputs": ["logits", "first", "coarse"], "weight": weight},
        "mid": {"term": mid, "outputs": ["mid"]},
        "uncertainty": {"term": "bce", "outputs": ["uncertainty"], "target": "error"},
        "edge": {"term": "bce", "outputs": ["edge"], "target": "edge"},
    }


OBJECTIVES = {
    "urnet": around("weighted_balanced", weight=2.0),
    "urnet_printed": around("weighted_balanced_printed", weight=2.0),
    "rfnet": around("weighted_iou", mid="bce"),
    "tvnet": around("structure"),
    "bce_dice": around("dice") | {"pixel": around("bce")["mask"]},
    "bce_pooled_dice": around("pooled_dice") | {"pixel": around("bce")["mask"]},
    "structure_pooled_dice": around("pooled_dice") | {"pixel": around("structure")["mask"]},
}
