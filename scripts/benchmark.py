"""Times the product beside PyTorch, each in a process of its own, and prints Markdown tables.

steps     bare train and prediction steps, ours and each peer's
training  the paper's whole run on EMDS-5, with a cold and a warm compilation cache, and one epoch of it
files     `predict` from files to files with UR-Net: small images, and large tiled frames
commands  every command and the Python API, on a small input and on one ten times as large
"""

import argparse
import dataclasses
import json
import os
import sys
import tempfile
from pathlib import Path

import measuring
from measuring import microseg, write_folder
from microseg_jax.tfds_builders import drawing

from microseg_jax import config
from microseg_jax.inference.saved_model import SavedModel

PARTS = ("steps", "training", "files", "commands")
PEERS = ("paper", "tuned", "compiled")
_STEPS = Path(__file__).with_name("time_steps.py")
_API = (
    "import pathlib, sys, microseg_jax as ms; segmenter = ms.Segmenter.load(); "
    "[segmenter(ms.read_image(path)).objects for path in pathlib.Path(sys.argv[1]).iterdir()]"
)


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(*titles: str) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


@dataclasses.dataclass
class Benchmark:
    flags: argparse.Namespace
    scratch: Path
    device: dict = dataclasses.field(default_factory=lambda: json.loads(measuring.python(_STEPS).last_line))

    def __post_init__(self) -> None:
        self.on_cpu = self.device["platform"] == "cpu"
        self.batch = 2 if self.on_cpu else 16
        self.urnet = self.flags.urnet or self.scratch / "warm"
        self.seconds: dict[tuple[object, ...], float] = {}
        print(f"{self.device['kind']}, {os.cpu_count()} cores, {self.device['gflops']:.0f} GFLOP/s at its peak.")

    def steps(self) -> None:
        table("Step", "Side", "ms", "Ours is faster by", "First call, s", "Peak GB", "Share of peak")
        tasks = [(self.batch, "train"), (1, "predict")] + [(16, "predict")] * (not self.on_cpu)
        for name in self.flags.networks:
            for batch, task in tasks:
                work = json.loads(measuring.python(_STEPS, "count", name, batch, task).last_line)["gflop"]
                for side in ("ours", *self.flags.peers):
                    cost = measuring.python(_STEPS, side, name, batch, task)
                    found = json.loads(cost.last_line)
                    seconds = self.seconds[side, name, batch, task] = found["seconds"]
                    row(
                        f"{name} {task}, batch {batch}",
                        side,
                        f"{seconds * 1e3:.1f}",
                        f"{seconds / self.seconds['ours', name, batch, task]:.2f}" * (side != "ours"),
                        f"{found['first']:.0f}",
                        f"{found['device_bytes'] / 1e9 or cost.gigabytes:.1f}",
                        f"{work / seconds / self.device['gflops']:.0%}",
                    )

    def training(self) -> None:
        def train(name: str, epochs: int) -> measuring.Cost:
            command = "train", "--config=urnet_emds5", f"--data={self.flags.emds}", f"--workdir={self.scratch / name}"
            return microseg(*command, f"--config.train.epochs={epochs}", *self.flags.overrides)

        epochs = self.flags.epochs
        cold, warm, short = train("cold", epochs), train("warm", epochs), train("short", 1)
        epoch = (warm.seconds - short.seconds) / (epochs - 1)
        table("`urnet_emds5`", "Result")
        row(f"{epochs} epochs, empty caches", cold)
        row(f"{epochs} epochs, warm caches", warm)
        row("each further epoch", f"{epoch:.2f} s")
        if bare := self.seconds.get(("ours", "urnet", 16, "train")):
            steps = json.loads((self.scratch / "short/metrics.jsonl").read_text())["step"]
            row("its share of the bare step's rate", f"{steps * bare / epoch:.0%}")

    def files(self) -> None:
        table("`predict` with UR-Net", "Result")
        row("`--help`", f"{microseg('--help').seconds:.2f} s")
        one, each = self._predict("small", {"data.tiles": False}, 100, drawing.pond, 256, 256)
        row("one image of 256x256, warm cache", one)
        row("each further one", f"{each * 1e3:.0f} ms")
        for side in self.flags.peers:
            if forward := self.seconds.get((side, "urnet", 1, "predict")):
                row(f"faster than the {side} forward pass by", f"{forward / each:.2f}")
        if frames := self.flags.frames or (0 if self.on_cpu else 100):
            _, each = self._predict("large", {"data.tiles": True}, frames, drawing.smear, 2064, 3088)
            row("tiled JPEGs of 3088x2064", f"{1 / each:.2f} frames a second")

    def _predict(self, name: str, view: dict, count: int, *drawn: object) -> tuple[measuring.Cost, float]:
        """The cost of one image, and the seconds for each of `count` more."""
        saved, folder = SavedModel.load(self.urnet), write_folder(self.scratch / name, count + 1, *drawn)
        settings = config.load(saved.spec.settings, view | {"data.image_size": 256})
        dataclasses.replace(saved, spec=dataclasses.replace(saved.spec, settings=settings)).save(folder / "model")
        _, one, many = (
            microseg("predict", folder / "images" / file, f"--model={folder}", f"--out={folder / f'out{run}'}")
            for run, file in enumerate(("0000.jpg", "0000.jpg", ""))
        )
        return one, (many.seconds - one.seconds) / count

    def commands(self) -> None:
        """Training uses a tiny U-Net, so that the time around the network shows. The rest use the bundled model."""
        tiny = {"name": "unet", "encoder": "", "width": 8, "levels": 3}
        recipe = "--config=demo", f"--config.model={tiny}", "--config.train.steps_per_epoch=0"
        variants = "--config.sweep.variants=[{'name': 'a'}, {'name': 'b', 'loss': 'dice'}]", "--config.sweep.seeds=0"
        costs: dict[str, list[measuring.Cost]] = {}
        for count in (30, 300):
            folder = write_folder(self.scratch / str(count), count, drawing.pond, 384, 512)
            data, images, out = f"--data={folder}", folder / "images", self.scratch / f"out{count}"
            microseg("predict", "--sample", f"--out={out}/warming")
            runs = {
                "check": (data,),
                "train, 0 epochs: prepares the data": (*recipe, data, f"--workdir={out}/0", "--config.train.epochs=0"),
                "train": (*recipe, data, f"--workdir={out}/1"),
                "sweep": (*recipe, *variants, data, f"--workdir={out}/2"),
                "evaluate": (data, "--split=all", f"--out={out}/3"),
                "predict": (images, f"--out={out}/4"),
                "score": (f"--pred={out}/4/masks", f"--truth={folder}/masks", f"--out={out}/5"),
            }
            for title, arguments in runs.items():
                costs.setdefault(title, []).append(microseg(title.partition(",")[0], *arguments))
            costs.setdefault("Segmenter", []).append(measuring.python("-c", _API, images))
        table("Images of 512x384", "30", "300")
        for title, pair in costs.items():
            row(title, *pair)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--networks", nargs="+", choices=("urnet", "tvnet"), default=("urnet", "tvnet"))
    parser.add_argument("--peers", nargs="*", choices=PEERS, default=PEERS, help="see time_steps.py")
    parser.add_argument("--emds", default="", help="your copy of EMDS-5; without it, `training` downloads one")
    parser.add_argument("--epochs", type=int, default=120, help="for `training`; at least 2")
    parser.add_argument("--urnet", help="a trained UR-Net for `files`, instead of the one that `training` makes")
    parser.add_argument("--frames", type=int, help="how many large frames: 100 on a GPU and none on a CPU")
    flags, flags.overrides = parser.parse_known_args()  # The rest are `training`'s --config.x.y=v.
    if "files" in flags.parts and "training" not in flags.parts and not flags.urnet:
        sys.exit("`files` needs --urnet, or the part `training`.")
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["TORCHINDUCTOR_CACHE_DIR"] = f"{scratch}/inductor"
        benchmark = Benchmark(flags, Path(scratch))
        for part in (part for part in PARTS if part in flags.parts):
            os.environ["MICROSEG_CACHE"] = f"{scratch}/cache-{part}"
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
