"""Times one side's bare steps on batches that already lie on the device, and prints JSON. `benchmark.py` calls it.

python scripts/time_steps.py {ours,paper,tuned,compiled,count} {urnet,tvnet} BATCH {train,predict}

ours: the product's steps; its train step includes augmentation, which the peer's does not.
paper: PyTorch in eager float32. tuned: channels-last, fused Adam, and bfloat16 on a GPU.
compiled: tuned, with `torch.compile`; on a GPU, CUDA graphs hold the optimiser too.
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from microseg_jax.support import allocator

CONFIGS = {"urnet": "urnet_emds5", "tvnet": "tvnet_tvmi3k"}
SIZES = {"urnet": 256, "tvnet": 352}
Timed = tuple[Callable[[], Any], Callable[[Any], Any], Callable[[], int]]  # Step, wait, and the device's peak bytes.


def ours(name: str, samples: np.ndarray, task: str) -> Timed:
    import jax

    from microseg_jax import config
    from microseg_jax.annotation import Annotation
    from microseg_jax.datasets.samples import pack
    from microseg_jax.formats.view import View
    from microseg_jax.inference.saved_model import SavedModel
    from microseg_jax.inference.segmenter import Segmenter
    from microseg_jax.inference.spec import ModelSpec
    from microseg_jax.models import variables
    from microseg_jax.training.devices import AXIS, Devices
    from microseg_jax.training.step import Experiment

    def peak() -> int:
        return (jax.devices()[0].memory_stats() or {}).get("peak_bytes_in_use", 0)

    settings = config.load(CONFIGS[name], {"train.batch_size": len(samples)})
    devices = Devices("jit", jax.sharding.Mesh(jax.devices()[:1], (AXIS,)))  # One device, as the peer has.
    experiment = Experiment.build(settings, devices)
    weights = variables.initialize(experiment.network, SIZES[name], 0)
    if task == "predict":
        segmenter, images = Segmenter(SavedModel(ModelSpec(settings), weights)), jax.device_put(samples[..., :3])
        return lambda: segmenter.backend(images), jax.block_until_ready, peak

    rows, step = len(samples), experiment.train_step(steps_per_epoch=19)
    state = devices.put_state(experiment.initial_state(weights))
    packed = np.stack([pack(x[..., :3], Annotation.of_mask(x[..., 3] > 0), View(SIZES[name])) for x in samples])
    batch = {"sample": packed, "number": np.arange(rows, dtype=np.uint32), "signals": np.zeros((rows, 2), "f")}
    batch = devices.put_batch(batch)

    def train() -> Any:
        nonlocal state
        state, report = step(state, batch)
        return report

    return train, jax.block_until_ready, peak


def peer(mode: str, name: str, samples: np.ndarray, task: str) -> Timed:
    import torch
    import torch_models

    gpu, fast, compiled = torch.cuda.is_available(), mode != "paper", mode == "compiled"
    device, layout = "cuda" if gpu else "cpu", torch.channels_last if fast else torch.contiguous_format
    torch.backends.cudnn.benchmark = True
    network = {"urnet": torch_models.URNet, "tvnet": torch_models.TVNet}[name]()
    network = network.to(device, memory_format=layout).train(task == "train")
    tensor = torch.tensor(samples, device=device).permute(0, 3, 1, 2).float()
    images, masks = (tensor[:, :3] / 64 - 2).contiguous(memory_format=layout), tensor[:, 3:].contiguous()
    adam = torch.optim.Adam(network.parameters(), 5e-5, fused=fast, capturable=compiled and gpu)

    def forward() -> Any:
        with torch.autocast(device, torch.bfloat16, enabled=fast and gpu):
            if task == "train":
                return getattr(torch_models, f"{name}_loss")(network(images), masks)
            return network(images, auxiliary=False)["logits"].sigmoid()

    update = adam.step
    if compiled:
        options = {"triton.cudagraphs": gpu, "freezing": task == "predict"}
        forward, update = (
            torch.compile(forward, options=options),
            torch.compile(update, options=options, disable=not gpu),
        )

    def train() -> None:
        torch.compiler.cudagraph_mark_step_begin()
        adam.zero_grad()
        forward().backward()
        update()

    step = train if task == "train" else torch.no_grad(forward)
    return step, lambda _: gpu and torch.cuda.synchronize(), torch.cuda.max_memory_allocated if gpu else int


def measure(step: Callable[[], Any], wait: Callable[[Any], Any], peak: Callable[[], int]) -> dict[str, float]:
    def seconds(calls: int) -> float:
        began = time.perf_counter()
        for _ in range(calls):
            result = step()
        wait(result)
        return (time.perf_counter() - began) / calls

    first = seconds(1)
    seconds(2)
    calls = max(round(0.5 / seconds(1)), 1)
    return {"first": first, "seconds": statistics.median(seconds(calls) for _ in range(5)), "device_bytes": peak()}


def count(name: str, samples: np.ndarray, task: str) -> dict[str, float]:
    """The plain algorithm's arithmetic, as PyTorch counts it."""
    from torch.utils.flop_counter import FlopCounterMode

    step, *_ = peer("paper", name, samples, task)
    with FlopCounterMode(display=False) as counter:
        step()
    return {"gflop": counter.get_total_flops() / 1e9}


def device() -> dict[str, Any]:
    """The device, and its peak rate in the type that the networks compute in."""
    import jax

    from microseg_jax.support import runtime

    side = 2048 if runtime.on_cpu() else 8192
    matrix = jax.random.normal(jax.random.key(0), (side, side), runtime.compute_dtype())
    seconds = measure(lambda: matrix @ matrix, jax.block_until_ready, int)["seconds"]
    first = jax.devices()[0]
    return {"platform": first.platform, "kind": first.device_kind, "gflops": 2 * side**3 / seconds / 1e9}


def run(side: str, name: str, batch_size: str, task: str) -> dict[str, float]:
    shape = int(batch_size), SIZES[name], SIZES[name], 4
    samples = np.random.default_rng(0).integers(0, [256, 256, 256, 2], shape, np.uint8)
    if side == "count":
        return count(name, samples, task)
    with allocator.keeping_freed_memory():  # Both sides gain from it.
        return measure(*(ours(name, samples, task) if side == "ours" else peer(side, name, samples, task)))


if __name__ == "__main__":
    print(json.dumps(run(*sys.argv[1:]) if sys.argv[1:] else device()))
