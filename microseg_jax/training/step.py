"""What runs on the devices: one training step, and one validation step."""

import dataclasses
import functools
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from microseg_jax import models
from microseg_jax.datasets.augment import Augmentation
from microseg_jax.formats.view import normalize
from microseg_jax.losses import objective
from microseg_jax.models import variables
from microseg_jax.models.variables import Variables
from microseg_jax.settings import Settings
from microseg_jax.support import runtime
from microseg_jax.training import optimizer
from microseg_jax.training.devices import Devices

State = dict[str, Any]  # "variables", "optimizer", and "key", from which all augmentation derives.
Batch = dict[str, Array]  # The pipeline's arrays, and "signals" [B,N]: each host's requests to all the others.


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A config's network and objective, built and checked without any data."""

    config: Settings
    network: nn.Module
    objective: objective.Objective
    variable_shapes: Variables
    devices: Devices

    @classmethod
    def build(cls, config: Settings, devices: Devices) -> "Experiment":
        devices.check_batch(config.train.batch_size, config.train.accumulate)
        network = models.build(config.model)
        outputs, shapes = variables.shapes(network, config.data.image_size)
        weighed = objective.build(config.loss, config.objective, outputs)
        jax.eval_shape(weighed, outputs, outputs["logits"])
        return cls(config, network, weighed, shapes, devices)

    def initial_state(self, start: Variables) -> State:
        """On the host. Adam starts from zeros."""
        shapes = jax.eval_shape(optimizer.build(self.config.train, 1).init, start["params"])
        zeros = jax.tree.map(lambda x: np.zeros(x.shape, x.dtype), shapes)
        return {"variables": start, "optimizer": zeros, "key": np.array([0, self.config.seed], np.uint32)}

    def train_step(self, steps_per_epoch: int) -> Any:
        """(state, batch) -> the next state, and a report of "terms", "finite" and "signals"."""
        settings = self.config.train
        adam = optimizer.build(settings, steps_per_epoch)
        samples, upright = settings.epochs * steps_per_epoch * settings.batch_size, settings.upright_share

        def step(state: State, batch: Batch) -> tuple[State, dict[str, Any]]:
            keys = jax.vmap(jax.random.fold_in, (None, 0))(state["key"], batch["number"])
            turn = batch["number"] < ((1 - upright) * samples if upright else np.inf)
            images, masks = jax.vmap(Augmentation(**self.config.augment.model_dump()))(keys, batch["sample"], turn)
            found = self._gradients(state["variables"], normalize(images, runtime.compute_dtype()), masks)
            (gradients, terms, statistics), signals = self.devices.mean((found, batch["signals"].mean(0)))
            params = state["variables"]["params"]
            updates, moments = adam.update(gradients, state["optimizer"], params)
            moved = {"params": optax.apply_updates(params, updates), "batch_stats": statistics}
            finite = jnp.isfinite(optax.tree.sum((moved, moments)))
            report = {"terms": terms, "finite": finite, "signals": signals}
            return state | {"variables": moved, "optimizer": moments}, report

        return self.devices.compile(self.devices.map_step(step), donate_argnums=0)

    def validation_step(self) -> Any:
        """(variables, batch) -> "counts" of samples, shared pixels, predicted pixels and true pixels; and "signals"."""

        def step(weights: Variables, batch: Batch) -> dict[str, Array]:
            outputs: Any = self.network.apply(weights, normalize(batch["sample"][..., :3], runtime.compute_dtype()))
            valid = batch["valid"][:, None, None, None]
            predicted, truth = (outputs["logits"] > 0) & valid, (batch["sample"][..., 3:] > 0) & valid
            counts = jnp.stack([x.sum() for x in (valid, predicted & truth, predicted, truth)])
            return {"counts": counts, "signals": batch["signals"].mean(0)}

        return self.devices.compile(step)

    def _gradients(self, weights: Variables, images: Array, masks: Array) -> tuple[Any, dict[str, Array], Any]:
        """The gradients and the loss terms, averaged over the batch's parts, and BatchNorm's new statistics."""

        @functools.partial(jax.grad, has_aux=True)
        def loss(params: Any, statistics: Any, images: Array, masks: Array) -> tuple[Array, Any]:
            outputs, changed = self.network.apply(
                {"params": params, "batch_stats": statistics}, images, mutable="batch_stats"
            )
            terms = self.objective(outputs, masks)
            return jnp.stack(list(terms.values())).sum(), (terms, changed.get("batch_stats", {}))

        parts = self.config.train.accumulate
        if parts == 1:
            gradients, (terms, statistics) = loss(weights["params"], weights["batch_stats"], images, masks)
            return gradients, terms, statistics

        def add_part(carry: tuple[Any, Any], part: tuple[Array, ...]) -> tuple[tuple[Any, Any], Any]:
            gradients, (terms, statistics) = loss(weights["params"], carry[1], *part)
            return (optax.tree.add_scale(carry[0], 1 / parts, gradients), statistics), terms

        # Every part takes rows from every device, so that no data moves between them.
        split = tuple(x.reshape(-1, parts, *x.shape[1:]).swapaxes(0, 1) for x in (images, masks))
        start = optax.tree.zeros_like(weights["params"]), weights["batch_stats"]
        # On a CPU, XLA takes twenty times as long for a convolution's gradient inside a loop.
        (gradients, statistics), terms = jax.lax.scan(add_part, start, split, unroll=runtime.on_cpu())
        return gradients, jax.tree.map(jnp.mean, terms), statistics
