"""What runs a network, and which one suits this machine."""

import dataclasses
import importlib.util
import itertools
import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

import numpy as np

from microseg_jax.inference import graphs
from microseg_jax.inference.saved_model import SavedModel
from microseg_jax.tasks.base import Maps, Task

_MIRRORS = ((), (0,), (1,), (0, 1))  # The axes to flip.
_ACCELERATOR_PACKAGES = ("jax_plugins", "libtpu")


class Backend(Protocol):
    def __call__(self, tiles: Iterable[np.ndarray], exact: bool = False) -> Iterator[Maps]:
        """For each uint8 tile [S,S,3], each map's probabilities [S,S,channels]. Several threads may call at once.

        With `exact`, OpenVINO stays in float32. JAX has only the one precision.
        """

    def use(self, variables: Mapping[str, Any]) -> None:
        """Takes other weights for the same network."""


def for_machine(saved: SavedModel, threshold: float, flips: bool, other_maps: bool) -> Backend:
    """On a CPU, OpenVINO runs the network's graph. JAX runs on an accelerator, and any network that has no graph."""
    backend: Backend
    if _on_cpu() and (graph := graphs.graph_of(saved, other_maps)):
        from microseg_jax.inference.cpu_backend import CpuBackend

        backend = CpuBackend(graph, saved, threshold)
    else:
        from microseg_jax.inference.jax_backend import JaxBackend

        backend = JaxBackend(saved.spec, saved.variables, other_maps)
    return Mirrored(backend, saved.spec.task) if flips else backend


def _on_cpu() -> bool:
    """JAX is asked only where it has been given a way to reach an accelerator, since it takes a second to start."""
    if os.environ.get("JAX_PLATFORMS") == "cpu" or not any(map(importlib.util.find_spec, _ACCELERATOR_PACKAGES)):
        return True
    from microseg_jax.support import runtime

    return runtime.on_cpu()


@dataclasses.dataclass(frozen=True)
class Mirrored:
    """Each map is the mean over the tile's four mirror images."""

    backend: Backend
    task: Task

    def use(self, variables: Mapping[str, Any]) -> None:
        self.backend.use(variables)

    def __call__(self, tiles: Iterable[np.ndarray], exact: bool = False) -> Iterator[Maps]:
        found = self.backend((np.flip(tile, axes) for tile in tiles for axes in _MIRRORS), exact)
        while group := list(itertools.islice(found, len(_MIRRORS))):
            restored = [self._restored(maps, axes) for maps, axes in zip(group, _MIRRORS, strict=True)]
            yield {name: np.mean([maps[name] for maps in restored], 0) for name in group[0]}

    def _restored(self, maps: Maps, axes: tuple[int, ...]) -> Maps:
        flipped = {name: np.flip(values, axes) for name, values in maps.items()}
        return flipped | {head: flipped[head][..., self.task.mirrored(head, axes)] for head in self.task.heads}
