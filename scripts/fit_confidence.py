"""Prints the WEIGHTS of inference/confidence.py: python scripts/fit_confidence.py ARRANGED [MODEL]

It is a logistic regression of each candidate object's IoU on its signs, over the validation sets of score_bundled.py.
"""

import sys

import numpy as np
import score_bundled
from sklearn.linear_model import LogisticRegression

from microseg_jax import Segmenter
from microseg_jax.inference import confidence, decoding
from microseg_jax.metrics.objects import Overlaps

FEW_OBJECTS = 8  # An image with more shares the same weight among them, so that crowded ones do not decide alone.


def main(arranged: str, model: str | None = None) -> None:
    segmenter, rows, ious, weights = Segmenter.load(model), [], [], []
    sets = score_bundled.sets(arranged, "validation")
    for title in sorted(sets.keys() - score_bundled.MARKS):
        for pixels, truth in sets[title]():
            for scan in segmenter.scans(pixels):
                evidence = confidence.Evidence()
                found = decoding.objects_in(segmenter.spec, scan, truth.mask.shape, segmenter.options, evidence.add)
                signs, overlaps = evidence.signs(found.annotation, scan.size), Overlaps.of(found.annotation, truth)
                best = np.zeros(found.annotation.count)
                np.maximum.at(best, overlaps.ours, overlaps.iou)
                rows.append(np.column_stack([signs[name] for name in confidence.WEIGHTS]))
                ious.append(best)
                weights.append(np.full(len(best), 1 / max(len(best), FEW_OBJECTS)))
    signs, iou, weight = map(np.concatenate, (rows, ious, weights))
    # Each object counts as right by its IoU, and as wrong by the rest.
    fitted = LogisticRegression(alpha=0.1, fit_intercept=False, max_iter=500).fit(
        np.tile(signs, (2, 1)), np.repeat([1, 0], len(iou)), np.r_[weight * iou, weight * (1 - iou)]
    )
    print(dict(zip(confidence.WEIGHTS, fitted.coef_[0].round(2).tolist(), strict=True)))


if __name__ == "__main__":
    main(*sys.argv[1:])
