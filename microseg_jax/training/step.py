"""What runs on the devices: one training step."""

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
from microseg_jax.datasets import samples
from microseg_jax.datasets.augment import Augmentation, Augmented
from microseg_jax.formats.view import normalize
from microseg_jax.losses import objective
from microseg_jax.losses.morphology import dilate
from microseg_jax.models import variables
from microseg_jax.models.heads import check_heads
from microseg_jax.models.variables import Variables
from microseg_jax.settings import Settings
from microseg_jax.support import runtime
from microseg_jax.tasks import registry
from microseg_jax.tasks.base import Labels, Task
from microseg_jax.training import freezing, optimizer
from microseg_jax.training.devices import Devices

State = dict[str, Any]  # "variables", "optimizer", perhaps "average", and "key", from which all chance derives.
Batch = dict[str, Array]  # The sampler's arrays, and "signals" [B,N]: each host's requests to all the others.

_NETWORK_STREAM = 2  # Augmentation draws from a sample's key, and from its streams 1, 3 and 4.
_EARLY_MEMORY = 10  # The average spans at most a tenth of the steps so far.
_PATCH = 4  # Pixels across: a false alarm is the mean probability in a patch that touches no object's patch.


@dataclasses.dataclass(frozen=True)
class Experiment:
    """A config's task, network and objective, built and checked without any data."""

    settings: Settings
    task: Task
    network: nn.Module
    objective: objective.Objective
    variable_shapes: Variables
    devices: Devices

    @classmethod
    def build(cls, settings: Settings, devices: Devices, classes: int = 0) -> Experiment:
        devices.check_batch(settings.train.batch_size, settings.train.accumulate)
        task, size = registry.build(settings.task, classes, settings.data.zooms), settings.data.image_size
        network = models.build(settings.model, task.heads)
        outputs, shapes = variables.shapes(network, size)
        check_heads(outputs, task.heads, (size, size))
        freezing.check(shapes["params"], settings.train.frozen)
        optimizer.check(settings.train, shapes["params"])
        sample = jax.ShapeDtypeStruct((1, size, size, samples.CHANNELS), jnp.uint8)
        seen = jax.eval_shape(lambda x: Augmented(*samples.unpack(x), source=x), sample)
        given = jax.eval_shape(functools.partial(_given, task), seen, 0.0)
        targets = given.keys() - objective.ASKABLE
        weighed = objective.build(settings.loss, settings.objective, outputs, task.objective, targets)
        jax.eval_shape(weighed, outputs, given)
        return cls(settings, task, network, weighed, shapes, devices)

    def initial_state(self, start: Variables) -> State:
        """On the host."""
        moments = jax.device_get(jax.jit(optimizer.build(self.settings.train, 1).init)(self._learning(start)))
        state = {"variables": start, "optimizer": moments, "key": np.array([0, self.settings.seed], np.uint32)}
        return state | {"average": start} if self.settings.train.average else state

    def trained_variables(self, state: State) -> Variables:
        """The variables to validate and to predict with."""
        return state["average" if self.settings.train.average else "variables"]

    def train_step(self, steps_per_epoch: int) -> Any:
        """(state, batch) -> the next state, and a report of "terms", "finite", "signals" and perhaps "false_alarms"."""
        settings = self.settings.train
        chain, total_steps = optimizer.build(settings, steps_per_epoch), settings.epochs * steps_per_epoch
        augment = jax.vmap(Augmentation(self.settings.augment, self.settings.margin))
        turned_samples = (1 - settings.upright_share) * total_steps * settings.batch_size

        def step(state: State, batch: Batch) -> tuple[State, dict[str, Any]]:
            done = (batch["number"].min() // settings.batch_size).astype(jnp.float32)
            keys = jax.vmap(jax.random.fold_in, (None, 0))(state["key"], batch["number"])
            turn = batch["number"] < (turned_samples if settings.upright_share else np.inf)
            seen = augment(keys, batch["sample"], turn, batch.get("pasted"))
            with runtime.fastest_products(self.settings.activations):
                found = self._gradients(state["variables"], seen, keys, done / max(total_steps - 1, 1))
            gradients, statistics, terms, false_alarms = found
            report = {"terms": terms, "signals": batch["signals"].mean(0)}
            if self.settings.data.hard_share:
                report["false_alarms"] = self.devices.spread(false_alarms)
            gradients, statistics, report = self.devices.mean((gradients, statistics, report))
            params = self._learning(state["variables"])
            updates, moments = chain.update(gradients, state["optimizer"], params)
            moved = {"params": optax.apply_updates(params, updates), "batch_stats": statistics}
            report["finite"] = jnp.isfinite(optax.tree.sum(moved))
            moved["params"] = freezing.updated(state["variables"]["params"], moved["params"])
            state = state | {"variables": moved, "optimizer": moments}
            if settings.average:
                # Early on it forgets faster, or the first weights would linger.
                share = jnp.maximum(1 - settings.average, _EARLY_MEMORY / (done + _EARLY_MEMORY))
                state["average"] = optax.incremental_update(moved, state["average"], share)
            return state, report

        return self.devices.compile(
            self.devices.map_step(step), donate_argnums=0, cuda_graphs=self.settings.cuda_graphs
        )

    def _learning(self, weights: Variables) -> freezing.Params:
        return freezing.learning(weights["params"], self.settings.train.frozen)

    def _gradients(self, weights: Variables, seen: Augmented, keys: Array, progress: Array) -> tuple[Any, ...]:
        """The gradients, BatchNorm's new statistics, the loss terms, and each sample's worst false alarm."""

        @functools.partial(jax.grad, has_aux=True)
        def loss(learning: Any, statistics: Any, seen: Augmented, keys: Array) -> tuple[Array, Any]:
            images = normalize(seen.image, runtime.compute_dtype(self.settings.activations))
            # Linen draws from "params" for any stream that it is not given, so "dropout" and all others work.
            rngs = {"params": jax.random.fold_in(keys[0], _NETWORK_STREAM)}
            params = freezing.updated(weights["params"], learning)
            outputs, changed = self.network.apply(
                {"params": params, "batch_stats": statistics}, images, mutable="batch_stats", rngs=rngs
            )
            terms = self.objective(outputs, _given(self.task, seen, progress))
            found = changed.get("batch_stats", {}), terms, _worst_false_alarm(outputs["logits"], seen)
            return jnp.stack(list(terms.values())).sum(), found

        learning, parts = self._learning(weights), self.settings.train.accumulate
        if parts == 1:
            gradients, found = loss(learning, weights["batch_stats"], seen, keys)
            return gradients, *found

        def add_part(carry: tuple[Any, Any], part: tuple[Augmented, Array]) -> tuple[tuple[Any, Any], Any]:
            gradients, (statistics, *found) = loss(learning, carry[1], *part)
            return (optax.tree.add_scale(carry[0], 1 / parts, gradients), statistics), found

        # Every part takes rows from every device, so that no data moves between them.
        split = jax.tree.map(lambda x: x.reshape(-1, parts, *x.shape[1:]).swapaxes(0, 1), (seen, keys))
        start = optax.tree.zeros_like(learning), weights["batch_stats"]
        # On a CPU, XLA takes twenty times as long for a convolution's gradient inside a loop.
        (gradients, statistics), (terms, alarms) = jax.lax.scan(add_part, start, split, unroll=runtime.on_cpu())
        return gradients, statistics, jax.tree.map(jnp.mean, terms), alarms.swapaxes(0, 1).reshape(-1, 3)


def _given(task: Task, seen: Augmented, progress: Array) -> dict[str, Array]:
    """The task's targets, and what else a term may ask for."""
    targets = task.targets(Labels(seen.instances, seen.classes, seen.known, seen.diameters))
    return targets | {"image": seen.image / 255, "instances": seen.instances[..., None], "progress": progress}


def _worst_false_alarm(logits: Array, seen: Augmented) -> Array:
    """[B,3]: its probability, and its row and column in the crop."""

    def patches(x: Array) -> Array:
        return nn.avg_pool(x.astype(jnp.float32), (_PATCH, _PATCH), (_PATCH, _PATCH))

    excused = dilate(patches(((seen.instances > 0) | ~seen.known)[..., None])) > 0
    alarms = jnp.where(excused, 0, patches(jax.nn.sigmoid(jax.lax.stop_gradient(logits))))
    found = jnp.concatenate([alarms, seen.source[:, ::_PATCH, ::_PATCH]], -1).reshape(len(alarms), -1, 3)
    return jax.vmap(lambda rows: rows[rows[:, 0].argmax()])(found)
