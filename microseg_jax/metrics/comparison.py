"""How sure a score is, and a variant's gain over another, by the bootstrap."""

from collections.abc import Sequence

import numpy as np

from microseg_jax.metrics.tally import Tally

_RESAMPLES = 4000
_FEWEST_IMAGES = 5  # With fewer, a bootstrap's interval is far too narrow.


def intervals(tallies: Sequence[Tally]) -> dict[str, tuple[float, float]]:
    """95% intervals over the choice of images, for the scores that a count rests on. None for too few images."""
    if len(tallies) < _FEWEST_IMAGES:
        return {}
    pixels, objects = (np.array(part, float) for part in zip(*tallies, strict=True))
    draws = _draws(np.random.default_rng(0), len(tallies))[1:]
    (hits, extra, missed), (matched, found, true) = (draws @ pixels[:, :3]).T, (draws @ objects[:, :3]).T
    area, true_area = hits + extra, np.maximum(hits + missed, 1)
    found_or_one, true_or_one = np.maximum(found, 1), np.maximum(true, 1)
    resampled = {
        "object_recall": matched / true_or_one,
        "object_precision": matched / found_or_one,
        "count_bias": (found - true) / true_or_one,
        "area_bias": (extra - missed) / true_area,
        "size_bias": (area / found_or_one) / (true_area / true_or_one) - 1,
    }
    return {name: tuple(np.percentile(values, (2.5, 97.5)).tolist()) for name, values in resampled.items()}


def _draws(random: np.random.Generator, count: int) -> np.ndarray:
    """How often each item is taken: once in the first row, and at random in the others."""
    return np.vstack([np.ones(count), random.multinomial(count, np.ones(count) / count, _RESAMPLES)])


def paired_difference(variant: np.ndarray, baseline: np.ndarray) -> tuple[float, float, float]:
    """The mean gain over seeds, and its 95% bootstrap interval.

    Each argument is [seeds, images, 3]: true positives, false positives and false negatives, for the same seeds
    and images. Seeds and images are both resampled, and each draw applies to both variants.
    """
    seeds, images, _ = baseline.shape
    random = np.random.default_rng(0)
    seed_draws, image_draws = _draws(random, seeds), _draws(random, images)

    def dice(counts: np.ndarray) -> np.ndarray:
        hits, extra, missed = np.tensordot(image_draws, counts, (1, 1)).transpose(2, 0, 1)
        total = 2 * hits + extra + missed
        return (np.where(total, 2 * hits / np.maximum(total, 1), 1) * seed_draws).mean(1)

    observed, *resampled = dice(variant) - dice(baseline)
    low, high = np.percentile(resampled, (2.5, 97.5))
    return float(observed), float(low), float(high)
