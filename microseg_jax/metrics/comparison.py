"""How far one variant's pooled Dice lies from another's, and how sure that is."""

import numpy as np

_RESAMPLES = 4000


def paired_difference(variant: np.ndarray, baseline: np.ndarray) -> tuple[float, float, float]:
    """The mean gain over seeds, and its 95% bootstrap interval.

    Each argument is [seeds, images, 3]: true positives, false positives and false negatives, for the same seeds
    and images. Seeds and images are both resampled, and each draw applies to both variants.
    """
    seeds, images, _ = baseline.shape
    random = np.random.default_rng(0)
    seed_draws, image_draws = (
        np.vstack([np.ones(count), random.multinomial(count, np.ones(count) / count, _RESAMPLES)])
        for count in (seeds, images)
    )

    def dice(counts: np.ndarray) -> np.ndarray:
        hits, extra, missed = np.tensordot(image_draws, counts, (1, 1)).transpose(2, 0, 1)
        total = 2 * hits + extra + missed
        return (np.where(total, 2 * hits / np.maximum(total, 1), 1) * seed_draws).mean(1)

    observed, *resampled = dice(variant) - dice(baseline)
    low, high = np.percentile(resampled, (2.5, 97.5))
    return float(observed), float(low), float(high)
