"""Times our structure measures beside PySODMetrics on synthetic 3088 x 2064 frames, and compares their values.

python scripts/benchmark_metrics.py
"""

import time
import warnings
from collections.abc import Sequence

import numpy as np
import py_sod_metrics as sod
from microseg_jax.tfds_builders import drawing
from scipy import ndimage

from microseg_jax.annotation import Annotation
from microseg_jax.metrics import scores, structure


def pysodmetrics(pairs: Sequence[tuple[np.ndarray, np.ndarray]]) -> dict[str, float]:
    """The oracle's values, under our keys, for pairs of an 8-bit map and a boolean mask."""
    kinds = {"with_dynamic": True, "with_adaptive": False}
    curves = {
        "f_mean": sod.FmeasureHandler(**kinds),
        "mdice": sod.DICEHandler(**kinds),
        "miou": sod.IOUHandler(**kinds),
    }
    meters = sod.Smeasure(), sod.Emeasure(), sod.WeightedFmeasure(), sod.MAE(), sod.FmeasureV2(curves)
    with warnings.catch_warnings(action="ignore"):
        for levels, truth in pairs:
            for meter in meters:
                meter.step(levels, truth * np.uint8(255))
    found = {key: value for meter in meters for key, value in meter.get_results().items()}
    scalars = {
        "s_measure": found["sm"],
        "e_max": found["em"]["curve"].max(),
        "f_weighted": found["wfm"],
        "mae": found["mae"],
    }
    return scalars | {key: found[key]["dynamic"].mean() for key in curves}


def main() -> None:
    pairs = []
    for seed in range(5):
        random = np.random.default_rng(seed)
        _, truth = drawing.smear(random, 2064, 3088)
        blurred = ndimage.uniform_filter(np.roll(truth, 9, 1) * np.uint8(230), 15)
        pairs.append((blurred + random.integers(0, 12, truth.shape, np.uint8), truth))
    jobs = {
        "PySODMetrics": lambda: pysodmetrics(pairs),
        "ours, the same measures": lambda: [structure.measure(*pair) for pair in pairs],
        "ours, every score": lambda: scores.summarise(
            [
                scores.score_image("", Annotation.of_mask(x > 127), Annotation.of_mask(y), x / np.float32(255))
                for x, y in pairs
            ]
        ),
    }
    results = []
    for name, job in jobs.items():
        began = time.perf_counter()
        results.append(job())
        print(f"{name}: {(time.perf_counter() - began) / len(pairs):.3f} s a frame")
    print(f"largest difference: {max(abs(value - results[2][key]) for key, value in results[0].items()):.1e}")


if __name__ == "__main__":
    main()
