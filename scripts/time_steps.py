"""Times one side of one row in a process of its own, and prints the seconds. `benchmark.py` calls it.

python scripts/time_steps.py SIDE NETWORK {train,forward,predict} BATCH [ENCODER]

SIDE is `ours`, or a mode of PyTorch: `float32` or `bfloat16`, either with `-compiled`, or `paper`, which is float32
without channels-last and fused Adam. NETWORK is urnet, tvnet, default, bundled, or cells:
a large frame, for the bundled model and for Cellpose's network.
`train` is a step, which on our side includes augmentation. `forward` is the network alone, for each image of a batch.
`predict` is ours alone, and runs from BATCH files to files.
"""

import itertools
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import measuring
import numpy as np

from microseg_jax import config
from microseg_jax.inference.saved_model import BUNDLED_ENCODER
from microseg_jax.support import allocator

CONFIGS = {"urnet": "urnet_emds5", "tvnet": "tvnet_tvmi3k", "default": "default", "bundled": "microbes"}
SIZES = {"urnet": 256, "tvnet": 352, "default": 128, "bundled": 224}
FRAME = 1024  # Of cells.
_CELLPOSE_TILE, _CELLPOSE_OVERLAP, _CELLPOSE_BATCH = 224, 0.1, 8  # Its defaults.
_REPEATS, _LEAST_SECONDS = 5, 0.4

Timed = tuple[Callable[[], Any], Callable[[Any], Any]]  # A step, and what waits for its result.


def settings_of(name: str, batch: int, encoder: str) -> Any:
    changes = {"train.batch_size": batch, "data.image_size": SIZES[name]}
    if name == "default":  # As it settles for small objects that touch.
        changes |= {"task": "objects", "data.tiles": True, "augment.margin": 0.0, "augment.paste": 0.0}
        changes |= {"model.encoder": BUNDLED_ENCODER, "train.frozen": []}  # Both sides learn every weight.
    return config.load(CONFIGS[name], changes | ({"model.encoder": encoder} if encoder else {}))


def random_variables(settings: Any, heads: Any) -> dict[str, Any]:
    """Drawn by NumPy, since compiling the network's own initialiser would take longer than the timing."""
    import jax

    from microseg_jax import models
    from microseg_jax.models import variables

    def draw(path: Any, leaf: Any) -> np.ndarray:
        if leaf.ndim > 1:
            return random.standard_normal(leaf.shape, np.float32) / math.sqrt(2 * math.prod(leaf.shape[:-1]))
        return np.full(leaf.shape, path[-1].key.endswith(("var", "scale", "gamma")), np.float32)

    random = np.random.default_rng(0)
    _, shapes = variables.shapes(models.build(settings.model, heads), settings.data.image_size)
    return jax.tree.map_with_path(draw, shapes)


def our_training(settings: Any, samples: np.ndarray) -> Timed:
    import jax

    from microseg_jax.annotation import Annotation
    from microseg_jax.datasets.samples import pack
    from microseg_jax.formats.view import View
    from microseg_jax.training.devices import AXIS, Devices
    from microseg_jax.training.step import Experiment

    devices = Devices("jit", jax.sharding.Mesh(jax.devices()[:1], (AXIS,)))  # One device, as the peer has.
    experiment = Experiment.build(settings, devices)
    rows, step = len(samples), experiment.train_step(steps_per_epoch=19)
    state = devices.put_state(experiment.initial_state(random_variables(settings, experiment.task.heads)))
    packed = np.stack([pack(x[..., :3], Annotation.of_mask(x[..., 3] > 0), View(len(x))) for x in samples])
    batch = {"sample": packed, "number": np.arange(rows, dtype=np.uint32), "signals": np.zeros((rows, 2), "f")}
    batch = devices.put_batch(batch)

    def train() -> Any:
        nonlocal state
        state, report = step(state, batch)
        return report

    return train, jax.block_until_ready


def our_forward(settings: Any, samples: np.ndarray) -> Timed:
    import jax

    from microseg_jax.inference.jax_backend import probabilities
    from microseg_jax.inference.spec import ModelSpec
    from microseg_jax.support import runtime

    spec, dtype = ModelSpec(settings), runtime.compute_dtype()
    run = runtime.jit(lambda weights, rgb: probabilities(spec, weights, rgb, dtype), cuda_graphs=True)
    arguments = jax.device_put((random_variables(settings, spec.task.heads), samples[..., :3]))
    return lambda: run(*arguments), jax.block_until_ready


def our_prediction(name: str, count: int) -> float:
    """Seconds for each further image, from a JPEG to all of `predict`'s files."""
    from microseg_jax.tfds_builders import drawing

    from microseg_jax.inference import prediction
    from microseg_jax.inference.segmenter import Segmenter

    draw, side = (measuring.cells, FRAME) if name == "cells" else (drawing.pond, SIZES[name])
    with tempfile.TemporaryDirectory() as scratch:
        folder = measuring.write_folder(Path(scratch), count + 1, draw, side, side)
        segmenter = Segmenter.load() if name in ("bundled", "cells") else _standing_in(name, folder / "masks")
        runs = itertools.count()

        def seconds(path: Path) -> float:
            began = time.perf_counter()
            prediction.predict([path], folder / f"out{next(runs)}", segmenter, prediction.Request())
            return time.perf_counter() - began

        seconds(folder / "images")
        measuring.wait_for_turn()
        return (
            statistics.median(seconds(folder / "images") - seconds(folder / "images/0000.jpg") for _ in range(3))
            / count
        )


def _standing_in(name: str, masks: Path) -> Any:
    """An untrained network runs on each image. A drawn mask takes its answer's place, so there are objects."""
    from microseg_jax.formats.images import read_image
    from microseg_jax.inference.saved_model import SavedModel
    from microseg_jax.inference.segmenter import Segmenter
    from microseg_jax.inference.spec import ModelSpec

    answers = itertools.cycle([np.float32(read_image(path) > 0) for path in sorted(masks.iterdir())])

    class StandIn(Segmenter):
        def scans(self, image: np.ndarray) -> Any:
            return [x._replace(bands=[{"logits": next(answers)} for _ in x.bands]) for x in super().scans(image)]

    settings = config.load(settings_of(name, 1, ""), {"data.tiles": False})
    weights = random_variables(settings, None)
    for module in weights["params"].values():  # As a trained network is, it should be sure of the background.
        for layer in (module, *module.values()):
            if isinstance(layer, dict) and np.shape(layer.get("bias")) == (1,):
                layer["bias"] -= 20
    return StandIn(SavedModel(ModelSpec(settings), weights))


def peer(mode: str, name: str, settings: Any, samples: np.ndarray, task: str) -> Timed:
    import torch
    import torch_models

    gpu, fast, compiled = torch.cuda.is_available(), mode != "paper", mode.endswith("compiled")
    device, layout = "cuda" if gpu else "cpu", torch.channels_last if fast else torch.contiguous_format
    torch.backends.cudnn.benchmark = True
    if name in ("default", "bundled"):
        from microseg_jax import models
        from microseg_jax.tasks.objects import OFFSETS

        encoder = models.build(settings.model).encoder
        network = torch_models.Pyramid(encoder.depths, encoder.channels, len(OFFSETS))
        loss = torch_models.pyramid_loss
    else:
        network = {"urnet": torch_models.URNet, "tvnet": torch_models.TVNet}[name]()
        loss = getattr(torch_models, f"{name}_loss")
    network = network.to(device, memory_format=layout).train(task == "train")
    tensor = torch.tensor(samples, device=device).permute(0, 3, 1, 2).float()
    images, masks = (tensor[:, :3] / 64 - 2).contiguous(memory_format=layout), tensor[:, 3:].contiguous()
    adam = torch.optim.Adam(network.parameters(), 5e-5, fused=fast, capturable=compiled and gpu)
    rounds = mode.startswith("bfloat16")
    if rounds and task == "forward":  # Faster than autocast, which would cast the weights in each pass.
        network, images = network.bfloat16(), images.bfloat16()

    def forward() -> Any:
        if task == "forward":
            return [maps.sigmoid() for maps in network(images, auxiliary=False).values()]
        with torch.autocast(device, torch.bfloat16, enabled=rounds):
            return loss(network(images), masks)

    update = adam.step
    if compiled:
        options = {"triton.cudagraphs": gpu, "freezing": task == "forward"}
        forward = torch.compile(forward, options=options)
        update = torch.compile(update, options=options, disable=not gpu)

    def train() -> None:
        torch.compiler.cudagraph_mark_step_begin()
        adam.zero_grad()
        forward().backward()
        update()

    return train if task == "train" else torch.no_grad(forward), lambda _: gpu and torch.cuda.synchronize()


def cellpose() -> float:
    """Seconds that Cellpose 3's network, with random weights, takes for a frame's tiles as it runs by default."""
    import torch
    from cellpose.resnet_torch import CPnet
    from torch.utils.mkldnn import to_mkldnn

    gpu = torch.cuda.is_available()
    mkldnn = not gpu and torch.backends.mkldnn.is_available()
    network = CPnet([2, 32, 64, 128, 256], 3, sz=3, mkldnn=mkldnn).eval()
    network = to_mkldnn(network) if mkldnn else network.to("cuda" if gpu else "cpu")
    tiles = torch.rand(_CELLPOSE_BATCH, 2, _CELLPOSE_TILE, _CELLPOSE_TILE, device="cuda" if gpu else "cpu")
    batch = measure(torch.no_grad(lambda: network(tiles)), lambda _: gpu and torch.cuda.synchronize())
    return batch * math.ceil((1 + 2 * _CELLPOSE_OVERLAP) * FRAME / _CELLPOSE_TILE) ** 2 / _CELLPOSE_BATCH


def measure(step: Callable[[], Any], wait: Callable[[Any], Any]) -> float:
    def seconds(calls: int) -> float:
        began = time.perf_counter()
        for _ in range(calls):
            result = step()
        wait(result)
        return (time.perf_counter() - began) / calls

    seconds(3)
    measuring.wait_for_turn()
    calls = max(round(_LEAST_SECONDS / seconds(1)), 1)
    return statistics.median(seconds(calls) for _ in range(_REPEATS))


def run(side: str, name: str, task: str, batch: str, encoder: str = "") -> float:
    if task == "predict":
        return our_prediction(name, int(batch))
    if name == "cells":
        return cellpose()
    settings = settings_of(name, int(batch), encoder)
    samples = np.random.default_rng(0).integers(0, [256, 256, 256, 2], (int(batch), *[SIZES[name]] * 2, 4), np.uint8)
    ours = our_training if task == "train" else our_forward
    seconds = measure(*(ours(settings, samples) if side == "ours" else peer(side, name, settings, samples, task)))
    return seconds if task == "train" else seconds / len(samples)


if __name__ == "__main__":
    # Both sides gain from it. `predict` sets it for all threads, and training for one.
    with allocator.keeping_freed_memory(in_threads="train" not in sys.argv):
        print(run(*sys.argv[1:]))
