"""Data parallelism: the state is on every device, and each takes a part of the batch."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax.flatten_util import ravel_pytree
from jax.sharding import AbstractMesh, Mesh, NamedSharding, PartitionSpec

from microseg_jax.support import runtime
from microseg_jax.support.errors import UserError

AXIS = "batch"

# Steps on a CPU then start on the main thread, whose heap keeps their workspace. JAX reads this once, at its first use.
jax.config.update("jax_cpu_enable_async_dispatch", False)


class Devices:
    """With `parallel="jit"` a step sees the global batch; with "pmap" it sees one device's part."""

    def __init__(self, parallel: str, mesh: Mesh | AbstractMesh | None = None) -> None:
        self.per_device = parallel == "pmap"
        self.mesh = mesh or Mesh(sorted(jax.devices(), key=lambda device: (device.process_index, device.id)), (AXIS,))
        self.replicated = NamedSharding(self.mesh, PartitionSpec())
        self.split = NamedSharding(self.mesh, PartitionSpec(AXIS))

    def check_batch(self, batch_size: int, accumulate: int) -> None:
        unit = self.mesh.size * accumulate
        if batch_size % unit:
            parts = f" in {accumulate} accumulated parts" if accumulate > 1 else ""
            raise UserError(
                f"train.batch_size is {batch_size}, which does not divide over {self.mesh.size} devices{parts}. "
                f"The nearest that does is {max((batch_size + unit // 2) // unit, 1) * unit}."
            )

    def share(self, batch_size: int) -> slice:
        """The rows of a global batch that this host reads."""
        rows = batch_size // jax.process_count()
        return slice(rows * jax.process_index(), rows * (jax.process_index() + 1))

    def put_batch(self, share: dict[str, np.ndarray]) -> dict[str, jax.Array]:
        return {name: jax.make_array_from_process_local_data(self.split, rows) for name, rows in share.items()}

    def put_state(self, state: Any) -> Any:
        return jax.tree.map(lambda x: jax.make_array_from_process_local_data(self.replicated, np.array(x)), state)

    def mean(self, tree: Any) -> Any:
        """Inside a step: the mean over devices, in one all-reduce. A global batch needs none."""
        if not self.per_device:
            return tree
        vector, unravel = ravel_pytree(tree)
        return unravel(jax.lax.pmean(vector, AXIS))

    def spread(self, rows: jax.Array) -> jax.Array:
        """Inside a step: this device's rows among zeros, such that `mean` gives the global batch's rows."""
        if not self.per_device:
            return rows
        mine = jax.nn.one_hot(jax.lax.axis_index(AXIS), self.mesh.size) * self.mesh.size
        return (mine[:, None, None] * rows).reshape(-1, rows.shape[-1])

    def map_step(self, step: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
        if not self.per_device:
            return step
        specs = self.replicated.spec, self.split.spec
        return jax.shard_map(step, mesh=self.mesh, in_specs=specs, out_specs=self.replicated.spec, check_vma=False)

    def compile(self, step: Callable[[Any, Any], Any], **options: Any) -> Any:
        """`step` takes a replicated state and a batch, and returns replicated values."""
        return runtime.jit(step, in_shardings=(self.replicated, self.split), out_shardings=self.replicated, **options)
