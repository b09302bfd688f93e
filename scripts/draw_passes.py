"""Draws how a UR-Net sees a synthetic image: python scripts/draw_passes.py WORKDIR passes.jpg"""

import sys

import numpy as np
from matplotlib.figure import Figure
from microseg_jax.tfds_builders import drawing

from microseg_jax import Segmenter

SEED, SIDE = 4, 256


def main(workdir: str, path: str) -> None:
    image, truth = drawing.pond(np.random.default_rng(SEED), SIDE, SIDE)
    result = Segmenter.load(workdir, other_maps=True)(image)
    panels = {
        "Input (synthetic)": image,
        "Truth": truth,
        "First pass": result.other_maps["first"],
        "Uncertainty": result.other_maps["uncertainty"],
        "Second pass": result.probability,
    }
    figure = Figure(figsize=(10, 2.3), layout="constrained")
    for axes, (title, values) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        axes.imshow(values, cmap="gray", vmin=0, vmax=1)
        axes.set_title(title)
        axes.set_axis_off()
    figure.savefig(path)


if __name__ == "__main__":
    main(*sys.argv[1:])
