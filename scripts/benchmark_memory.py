"""Measures the peak memory and the time of whole commands on small and large synthetic inputs.

python scripts/benchmark_memory.py predict MODEL   100 and 1,000 images, and one of 10,000 x 10,000
python scripts/benchmark_memory.py train           50 and 500 frames of 3088 x 2064, from a folder of JPEGs
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import microseg, write_folder
from microseg_jax.tfds_builders import drawing
from PIL import Image


def measure(title: str, *arguments: object) -> None:
    print(f"{title}: {microseg(*arguments)}", flush=True)


def predict(scratch: Path, model: str) -> None:
    for title, count in (
        ("1 image, to fill the compilation cache", 1),
        ("1 image", 1),
        ("100 images", 100),
        ("1,000 images", 1000),
    ):
        folder = write_folder(scratch / title, count, drawing.pond, 256, 256)
        measure(title, "predict", folder / "images", f"--model={model}", f"--out={folder / 'out'}")
    image, _ = drawing.smear(np.random.default_rng(1), 1000, 1000)
    Image.fromarray(np.tile(image, (10, 10, 1))).save(scratch / "huge.tif")
    measure("10,000 x 10,000", "predict", scratch / "huge.tif", f"--model={model}", f"--out={scratch / 'out'}")


def train(scratch: Path) -> None:
    model = {"name": "tvnet", "encoder": "resnet_tiny", "width": 16, "pretrained": False}
    settings = [f"--config.model={model}", "--config.data.tiles=True", "--config.data.image_size=352"]
    settings += ["--config.train.batch_size=4", "--config.train.epochs=1", "--config.train.steps_per_epoch=20"]
    for count in (50, 500):
        os.environ["MICROSEG_CACHE"] = str(scratch / f"cache{count}")
        folder = write_folder(scratch / str(count), count, drawing.smear, 2064, 3088)
        measure(f"{count} frames", "train", *settings, f"--data={folder}", f"--workdir={scratch / f'run{count}'}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as place:
        {"predict": predict, "train": train}[sys.argv[1]](Path(place), *sys.argv[2:])
