"""Runs a network in JAX, on all of this host's devices."""

import collections
import dataclasses
import itertools
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jax.typing import DTypeLike

from microseg_jax import models
from microseg_jax.formats.view import normalize
from microseg_jax.inference.spec import ModelSpec
from microseg_jax.models.heads import check_heads
from microseg_jax.models.kernels.resampling import resize_like
from microseg_jax.support import runtime
from microseg_jax.support.errors import UserError
from microseg_jax.tasks.base import Maps

_CPU_TILES, _ACCELERATOR_TILES = 2, 16  # For each device in a batch.
_BATCHES_AHEAD = 2  # The devices work on one while the host prepares the next.


def probabilities(
    spec: ModelSpec, variables: Mapping[str, Any], rgb: Array, dtype: DTypeLike, other_maps: bool = False
) -> dict[str, Array]:
    """Values from 0 to 255, [B,S,S,3] -> [B,S,S,channels] for each of the task's heads, and for any other map."""
    heads = spec.task.heads
    outputs: Any = models.build(spec.settings.model, heads).apply(variables, normalize(rgb, dtype))
    check_heads(outputs, heads, rgb.shape[1:3])
    logits = {head: outputs[head] for head in heads}
    if other_maps:
        for path, values in jax.tree.leaves_with_path({key: outputs[key] for key in outputs.keys() - heads.keys()}):
            if jnp.ndim(values) == rgb.ndim and values.shape[-1] == 1:
                logits[jax.tree_util.keystr(path, simple=True, separator="_")] = resize_like(values, rgb)
        if len(logits) == len(heads):
            raise UserError(
                f"The network '{spec.settings.model.name}' has no other maps, as UR-Net and TVNet do. "
                "Leave out --maps, or other_maps in Python."
            )
    activations = {name: jax.nn.softmax if name == "classes" else jax.nn.sigmoid for name in logits}
    return {name: activations[name](values.astype(jnp.float32)) for name, values in logits.items()}


@dataclasses.dataclass
class _Job:
    tile: np.ndarray
    batch: dict[str, Array] | None = None  # Once it is launched.
    row: int = 0

    def maps(self) -> Maps:
        assert self.batch is not None
        return {name: np.asarray(values)[self.row] for name, values in self.batch.items()}


class JaxBackend:
    """Threads share batches, so whole images, which come one to a thread, fill all the devices too."""

    def __init__(self, spec: ModelSpec, variables: Mapping[str, Any], other_maps: bool = False) -> None:
        def predict(variables: Mapping[str, Any], rgb: Array) -> dict[str, Array]:
            return probabilities(spec, variables, rgb, runtime.compute_dtype(spec.settings.activations), other_maps)

        mesh = Mesh(np.array(jax.local_devices()), "tiles")
        self._copied, self._divided = NamedSharding(mesh, PartitionSpec()), NamedSharding(mesh, PartitionSpec("tiles"))
        self._run = runtime.jit(predict, out_shardings=self._divided)
        tiles = _CPU_TILES if runtime.on_cpu() else _ACCELERATOR_TILES
        self._batch_size = mesh.size * (tiles if spec.view.tiles else 1)
        self._waiting: collections.deque[_Job] = collections.deque()
        self._running: collections.deque[dict[str, Array]] = collections.deque()
        self._launching = threading.Lock()
        self.use(variables)

    def use(self, variables: Mapping[str, Any]) -> None:
        self._variables = jax.device_put(variables, self._copied)

    def __call__(self, tiles: Iterable[np.ndarray], exact: bool = False) -> Iterator[Maps]:
        jobs = map(_Job, tiles)
        earlier: list[_Job] = []
        while chunk := list(itertools.islice(jobs, self._batch_size)):
            self._waiting.extend(chunk)
            with self._launching:
                while chunk[-1].batch is None:
                    self._launch()
            yield from map(_Job.maps, earlier)
            earlier = chunk
        yield from map(_Job.maps, earlier)

    def _launch(self) -> None:
        if len(self._running) == _BATCHES_AHEAD:
            jax.block_until_ready(self._running.popleft())  # Meanwhile, other threads' tiles gather.
        jobs = [self._waiting[row] for row in range(min(self._batch_size, len(self._waiting)))]
        # Repeating tiles fills the batch, so that one compiled shape serves every image.
        tiles = np.stack([jobs[row % len(jobs)].tile for row in range(self._batch_size)])
        self._running.append(self._run(self._variables, jax.device_put(tiles, self._divided)))
        for row, job in enumerate(jobs):
            job.batch, job.row = self._running[-1], row
            self._waiting.popleft()
