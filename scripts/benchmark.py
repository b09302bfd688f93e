"""Times the product beside PyTorch, each side in a process of its own, and prints Markdown tables.

predict   each further image from file to files, beside PyTorch's forward pass; a frame of cells, beside Cellpose
start     `predict` of one image: the first call ever, a later one, and large frames
steps     train steps
objects   decoding and measuring 60,000 objects
training  `default` on --worms, if given, and retraining on a few images
commands  every command and the Python API, on a small input and on one ten times as large
paper     the paper's whole run on EMDS-5; only if named, since it takes hours on a CPU
"""

import argparse
import importlib.util
import os
import re
import statistics
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import measuring
from measuring import microseg, write_folder
from microseg_jax.tfds_builders import drawing
from time_steps import FRAME, SIZES

from microseg_jax.support import files

PARTS = ("predict", "start", "steps", "objects", "training", "commands", "paper")
NETWORKS = ("urnet", "tvnet", "default", "bundled")
_PRECISIONS = ("float32", "bfloat16")
_MODES = (*_PRECISIONS, *(f"{precision}-compiled" for precision in _PRECISIONS))
_CPU_BATCHES, _GPU_BATCH = {"urnet": 2, "tvnet": 2, "default": 4}, 16
_INSTRUCTIONS = r"\b(avx2|avx512f|avx512_vnni|avx512_bf16|amx_bf16|asimd|sve|bf16)\b"
_DEVICE = "import jax; print(jax.devices()[0].device_kind)"
_API = (
    "import pathlib, sys, microseg_jax as ms; segmenter = ms.Segmenter.load(); "
    "[segmenter(ms.read_image(path)).objects for path in pathlib.Path(sys.argv[1]).iterdir()]"
)


Job = tuple[object, ...]  # The arguments of time_steps.py.


class Row(NamedTuple):
    title: str
    ours: Job
    theirs: Job  # Without PyTorch's mode.


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def table(*titles: object) -> None:
    print()
    row(*titles)
    row(*["---"] * len(titles))


def machine(device: str) -> str:
    about = Path("/proc/cpuinfo").read_text()
    name, instructions = re.search(r"model name\s*: (.*)", about), dict.fromkeys(re.findall(_INSTRUCTIONS, about))
    cores = f"{len(os.sched_getaffinity(0))} cores of {name[1] if name else os.uname().machine}"
    return f"{cores}, with {', '.join(instructions)}. Device: {device}."


class Benchmark:
    def __init__(self, flags: argparse.Namespace, scratch: Path) -> None:
        self.flags, self.scratch = flags, scratch
        device = measuring.python("-c", _DEVICE).last_line
        self.on_cpu = device == "cpu"
        about = machine(device)
        self._precisions = ("bfloat16",)  # All sides must fit an accelerator's memory at once.
        if self.on_cpu:  # Without instructions for bfloat16, PyTorch takes three times as long in it, or more.
            self._precisions = _PRECISIONS if "bf16" in about else ("float32",)
        self._timed: dict[Job, float] = {}
        print(about)

    def time_ahead(self, parts: Sequence[str]) -> None:
        """An accelerator idles while the sides compile, so they all compile at once. They are timed one at a time."""
        rows = [*(self._prediction_rows() * ("predict" in parts)), *(self._step_rows() * ("steps" in parts))]
        modes = (*self._precisions, *self._compiled("bfloat16"))
        jobs = [job for each in rows for job in (each.ours, *((mode, *each.theirs) for mode in modes))]
        self._time(list(dict.fromkeys([*jobs, *(self._cell_jobs() * ("predict" in parts))])))

    def predict(self) -> None:
        self._compare("Each further image, ms", self._prediction_rows())
        if not self._cell_jobs():
            return
        ours, *theirs = (1e3 * self._seconds(job) for job in self._cell_jobs())
        table(
            f"A {FRAME}x{FRAME} frame of cells, ms", "Ours, file to tables", "Cellpose 3's network", "Ours against it"
        )
        if theirs:
            row("bundled", f"{ours:.0f}", f"{theirs[0]:.0f}", f"{theirs[0] / ours:.1f}x")
        else:
            row("bundled", f"{ours:.0f}", "needs `pip install --no-deps cellpose==3.1.1.2`", "")

    def start(self) -> None:
        table("`predict` of one image", "Whole command")
        microseg("predict", "--sample", f"--out={self.scratch / 'imported'}")  # Python compiles, as pip would have.
        os.environ["MICROSEG_CACHE"] = str(self.scratch / "empty")
        row("the first call ever", f"{self._predict('--sample').seconds:.2f} s")
        row("a later one", f"{statistics.median(self._predict('--sample').seconds for _ in range(5)):.2f} s")
        for title, draw in (("full of cells", measuring.cells), ("with one colony", measuring.colony)):
            folder = write_folder(self.scratch / draw.__name__, 1, draw, 2 * FRAME, 2 * FRAME)
            row(f"{2 * FRAME}x{2 * FRAME} pixels, {title}", self._predict(folder / "images"))

    def steps(self) -> None:
        self._compare("Train step, ms", self._step_rows())

    def objects(self) -> None:
        print(f"\n{measuring.python(Path(__file__).with_name('benchmark_objects.py')).last_line}")

    def training(self) -> None:
        table("Training", "Whole command")
        if self.flags.worms:
            workdir = self.scratch / "worms"
            cost = microseg("train", f"--data={self.flags.worms}", f"--workdir={workdir}", *self.flags.overrides)
            row(f"`default` on the worms, to AP {files.read_json(workdir / 'metrics.json')['object_ap']:.3f}", cost)
        start = "bundled"
        for count in (3, 6):  # As in the viewer. The first round compiles the step.
            few = write_folder(self.scratch / f"corrected{count}", count, measuring.cells, 256, 256)
            workdir = self.scratch / f"round{count}"
            places = f"--data={few}", f"--start-from={start}", f"--workdir={workdir}"
            row(f"`retrain` on {count} images", microseg("train", "--config=retrain", *places, *self.flags.overrides))
            start = workdir

    def commands(self) -> None:
        """Training uses a tiny U-Net, so that the time around the network shows. The rest use the bundled model."""
        tiny = {"name": "unet", "encoder": "", "width": 8, "levels": 3}
        recipe = "--config=demo", *(f"--config.model.{key}={value}" for key, value in tiny.items())
        recipe += "--config.train.steps_per_epoch=0", "--config.train.epochs=4"
        variants = "--config.sweep.variants=[{'name': 'a'}, {'name': 'b', 'loss': 'dice'}]", "--config.sweep.seeds=0"
        costs: dict[str, list[measuring.Cost]] = {}
        counts = self.flags.images, 10 * self.flags.images
        self._predict("--sample")
        for count in counts:
            folder = write_folder(self.scratch / str(count), count, drawing.pond, 384, 512)
            data, images, out = f"--data={folder}", folder / "images", self.scratch / f"out{count}"
            exported = [f"--model={out}/1"] if count == counts[0] else []
            runs = {
                "check": (data,),
                "train, 4 epochs": (*recipe, data, f"--workdir={out}/1"),
                "sweep, two such runs": (*recipe, *variants, data, f"--workdir={out}/2"),
                "evaluate": (data, "--split=all", f"--out={out}/3"),
                "predict": (images, f"--out={out}/4"),
                "measure": (images, f"--masks={folder}/masks", f"--out={out}/measured"),
                "score": (f"--pred={out}/4/masks", f"--truth={folder}/masks", f"--out={out}/5"),
                "export, the tiny and then the bundled model": (*exported, f"--out={out}/6.zip"),
            }
            for title, arguments in runs.items():
                costs.setdefault(title, []).append(microseg(title.partition(",")[0], *arguments))
            costs.setdefault("Segmenter, from Python", []).append(measuring.python("-c", _API, images))
        table("Images of 512x384", *counts)
        for title, pair in costs.items():
            row(title, *pair)

    def paper(self) -> None:
        table("`urnet_emds5`", "Whole command")
        os.environ["MICROSEG_CACHE"] = str(self.scratch / "empty-for-paper")
        for caches in ("empty", "warm"):
            places = f"--data={self.flags.emds}", f"--workdir={self.scratch / f'paper-{caches}'}"
            row(f"{caches} caches", microseg("train", "--config=urnet_emds5", *places, *self.flags.overrides))

    def _prediction_rows(self) -> list[Row]:
        rows = []
        for name in (name for name in self.flags.networks if name != "default"):
            title, bare = f"{name}, {SIZES[name]}x{SIZES[name]}", (name, "forward", 1 if self.on_cpu else _GPU_BATCH)
            rows.append(Row(f"{title}, file to files", ("ours", name, "predict", self.flags.images), bare))
            if not self.on_cpu:  # There, the files take far longer than the network.
                rows.append(Row(f"{title}, the network alone", ("ours", *bare), bare))
        return rows

    def _cell_jobs(self) -> list[Job]:
        if "bundled" not in self.flags.networks:
            return []
        ours = "ours", "cells", "predict", max(self.flags.images // 4, 2)
        return [ours, ("float32", "cells", "forward", 1)] if importlib.util.find_spec("cellpose") else [ours]

    def _step_rows(self) -> list[Row]:
        rows = []
        for name in (name for name in self.flags.networks if name != "bundled"):
            batch = _CPU_BATCHES[name] if self.on_cpu else _GPU_BATCH
            job = name, "train", batch, *[self.flags.encoder] * (name == "default")
            rows.append(Row(f"{name}, {batch} x {SIZES[name]}x{SIZES[name]}", ("ours", *job), job))
        return rows

    def _compare(self, heading: str, rows: Sequence[Row]) -> None:
        table(heading, "Ours", *_MODES, "Ours against the best")
        for title, our_job, their_job in rows:
            ours = self._seconds(our_job)
            seconds = {mode: self._seconds((mode, *their_job)) for mode in self._precisions}
            faster = min(seconds, key=seconds.get)
            seconds |= {mode: self._seconds((mode, *their_job)) for mode in self._compiled(faster)}
            cells = (f"{seconds[mode] * 1e3:.2f}" if mode in seconds else "" for mode in _MODES)
            row(title, f"{ours * 1e3:.2f}", *cells, f"{min(seconds.values()) / ours:.2f}x")

    def _compiled(self, faster: str) -> list[str]:
        precisions = {"none": [], "faster": [faster], "both": self._precisions}[self.flags.compile]
        return [f"{precision}-compiled" for precision in precisions]

    def _seconds(self, job: Job) -> float:
        if job not in self._timed:
            self._time([job])
        return self._timed[job]

    def _time(self, jobs: Sequence[Job]) -> None:
        script = Path(__file__).with_name("time_steps.py")
        self._timed |= zip(jobs, measuring.in_turns([(script, *job) for job in jobs]), strict=True)

    def _predict(self, path: object) -> measuring.Cost:
        return microseg("predict", path, f"--out={tempfile.mkdtemp(dir=self.scratch)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS[:-1])
    parser.add_argument("--networks", nargs="+", choices=NETWORKS, default=NETWORKS)
    parser.add_argument("--compile", choices=("none", "faster", "both"), default="faster", help="PyTorch's precisions")
    parser.add_argument("--images", type=int, default=30, help="for `predict`, and the small input of `commands`")
    parser.add_argument("--encoder", default="", help="for `default`'s train step, instead of the config's")
    parser.add_argument("--worms", help="BBBC010's images with instance labels, for `training`")
    parser.add_argument("--emds", default="", help="your copy of EMDS-5; without it, `paper` downloads one")
    flags, flags.overrides = parser.parse_known_args()  # The rest are --config.x.y=v, for `training` and `paper`.
    kept = files.cache_dir() / "benchmark"  # Compiling takes minutes on both sides, and no step's time includes it.
    os.environ["TORCHINDUCTOR_CACHE_DIR"] = str(kept / "inductor")
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
    with tempfile.TemporaryDirectory() as scratch:
        benchmark = Benchmark(flags, Path(scratch))
        if not benchmark.on_cpu:
            os.environ |= {"MICROSEG_CACHE": str(kept), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
            benchmark.time_ahead(flags.parts)
        for part in (part for part in PARTS if part in flags.parts):
            os.environ["MICROSEG_CACHE"] = str(kept if part in ("predict", "steps") else Path(scratch, f"cache-{part}"))
            getattr(benchmark, part)()


if __name__ == "__main__":
    main()
