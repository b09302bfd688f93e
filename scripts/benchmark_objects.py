"""Times decoding and measuring as the objects grow in number: python scripts/benchmark_objects.py

No network runs. The maps are the perfect ones for synthetic cells, 28 pixels across, that touch in chains.
"""

import resource
import time

import numpy as np
from scipy import spatial

from microseg_jax.analysis.result import Result
from microseg_jax.tasks.base import Labels
from microseg_jax.tasks.objects import Objects

BLOCK, CELLS, RADIUS = 100, ((20, 22), (26, 47), (22, 73), (72, 25), (78, 50), (70, 74)), 14


def main() -> None:
    task = Objects()
    distance, nearest = spatial.KDTree(CELLS).query(np.indices((BLOCK, BLOCK)).transpose(1, 2, 0))
    cells = (nearest + 1) * (distance <= RADIUS)
    # The middle one of nine blocks, so that pairs across its edges are right too.
    instances = np.block(
        [[(cells + len(CELLS) * (3 * row + column)) * (cells > 0) for column in range(3)] for row in range(3)]
    )[None]
    targets = task.targets(Labels(instances, instances, instances >= 0))
    middle = np.s_[0, BLOCK:-BLOCK, BLOCK:-BLOCK]
    block = {"logits": targets["mask"][middle], "affinities": np.abs(targets["affinities"][middle])}
    for across in (25, 50, 100):
        band = {head: np.tile(maps, (1, across, 1)) for head, maps in block.items()}
        began = time.perf_counter()
        found = task.decode([band] * across, (BLOCK * across,) * 2, 0.5)
        decoded = time.perf_counter()
        count = len(Result(found.annotation, found.probability).objects)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
        print(
            f"{count} objects of {len(CELLS) * across**2} in {(BLOCK * across) ** 2 / 1e6:g} megapixels: "
            f"decoding {decoded - began:.1f} s, measuring {time.perf_counter() - decoded:.1f} s, peak {peak:.2f} GB",
            flush=True,
        )


if __name__ == "__main__":
    main()
