"""What the benchmarks share: timed child processes, and folders of synthetic images."""

import dataclasses
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import spatial

_CELL_RADIUS, _ROOM_FOR_A_CELL = 15, 3500  # Pixels.

# The child's peak would start at this process's own, so a fresh interpreter launches it and reports.
_MEASURE = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


@dataclasses.dataclass(frozen=True)
class Cost:
    seconds: float
    gigabytes: float  # The peak of resident memory.
    last_line: str

    def __str__(self) -> str:
        return f"{self.seconds:.1f} s, {self.gigabytes:.2f} GB"


def python(*arguments: object) -> Cost:
    began = time.perf_counter()
    command = [sys.executable, "-c", _MEASURE, sys.executable, *map(str, arguments)]
    ended = subprocess.run(command, capture_output=True, text=True)
    if ended.returncode:
        sys.exit(ended.stderr)
    *lines, kilobytes = ended.stdout.splitlines()
    return Cost(time.perf_counter() - began, int(kilobytes) * 1024 / 1e9, "".join(lines[-1:]))


def in_turns(commands: Sequence[Sequence[object]]) -> list[float]:
    """Starts Python on each. Once all have called `wait_for_turn`, each in turn goes on, and prints its seconds."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    children = [subprocess.Popen([sys.executable, *map(str, command)], **pipes) for command in commands]
    for child in children:
        child.stdout.readline()
    return [float(child.communicate()[0] or "nan") for child in children]


def wait_for_turn() -> None:
    print("Ready. Press Ctrl+D to time it.", flush=True)
    sys.stdin.read()


def microseg(*arguments: object) -> Cost:
    return python("-m", "microseg_jax", *arguments)


def cells(random: np.random.Generator, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Round cells, 30 pixels across, of which some touch: uint8 [H,W] and their instance labels."""
    centres = random.uniform(0, (height, width), (height * width // _ROOM_FOR_A_CELL, 2))
    distance, nearest = spatial.KDTree(centres).query(np.indices((height, width)).transpose(1, 2, 0))
    grey = np.where(distance < _CELL_RADIUS, 140 - 4 * distance, 190) + random.normal(0, 4, distance.shape)
    return grey.astype(np.uint8), ((nearest + 1) * (distance < _CELL_RADIUS)).astype(np.uint16)


def colony(random: np.random.Generator, height: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """Such cells in a sixteenth of a frame that is otherwise empty."""
    grey, labels = cells(random, height // 4, width // 4)
    rim = (0, height - len(grey)), (0, width - grey.shape[1])
    labels = np.pad(labels, rim)
    return np.where(labels > 0, np.pad(grey, rim), random.normal(190, 4, labels.shape)).astype(np.uint8), labels


def write_folder(folder: Path, count: int, draw: Callable[..., tuple[np.ndarray, np.ndarray]], *shape: int) -> Path:
    """Ten drawings, each shifted many ways: no two frames are alike, and drawing stays quick."""
    for name in ("images", "masks"):
        (folder / name).mkdir(parents=True)
    drawn = [draw(np.random.default_rng(seed), *shape) for seed in range(min(count, 10))]
    for number in range(count):
        image, mask = (Image.fromarray(np.roll(array, number // 10, 0)) for array in drawn[number % 10])
        image.save(folder / "images" / f"{number:04}.jpg", quality=90)
        mask.save(folder / "masks" / f"{number:04}.png", compress_level=1)
    return folder
