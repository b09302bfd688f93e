"""Weighs loss terms over a network's outputs, as a config describes."""

import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from microseg_jax.losses import named
from microseg_jax.losses.morphology import boundary
from microseg_jax.losses.terms import TERMS
from microseg_jax.support import plugins
from microseg_jax.support.errors import UserError, unknown
from microseg_jax.support.pooling import pool_like

Maps = Mapping[str, Any]

_SURE_BACKGROUND = -30.0  # A logit whose loss against background is zero, to rounding.


def _first_pass_error(mask: Array, outputs: Maps) -> Array:
    return jax.lax.stop_gradient(jnp.abs(jax.nn.sigmoid(outputs.get("first", outputs["logits"])) - mask))


# The targets that follow from the mask. A task brings the others.
TARGETS: dict[str, Callable[[Array, Maps], Array]] = {
    "mask": lambda mask, _: mask,
    "edge": lambda mask, _: boundary(mask),
    "error": _first_pass_error,
}


@dataclasses.dataclass(frozen=True)
class Entry:
    term: Callable[..., Array]
    outputs: Sequence[str] = ("logits",)
    target: str = "mask"
    weight: float = 1.0
    options: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def __call__(self, outputs: Maps, targets: Maps) -> Array:
        maps = jax.tree.leaves([outputs[name] for name in self.outputs])
        if self.target in TARGETS:
            target = TARGETS[self.target](targets["mask"], outputs)
            pairs = [_where_known(logits, target, targets["known"]) for logits in maps]
        else:
            pairs = [(logits, targets[self.target]) for logits in maps]
        values = [self.term(*pair, **self.options) for pair in pairs]
        if jnp.shape(values[0]) != maps[0].shape[:1]:
            raise UserError(
                f"The loss term {self.term} returned shape {jnp.shape(values[0])}. "
                "It must return one value for each image, [B]: reduce over axes (1, 2, 3)."
            )
        return self.weight * jnp.stack(values).sum(0).mean()


def _where_known(logits: Array, target: Array, known: Array) -> tuple[Array, Array]:
    """Both at the logits' size. Where nobody labelled, both say background, so any term gives no loss or gradient."""
    known = pool_like(~known, logits) == 0
    return jnp.where(known, logits, _SURE_BACKGROUND), jnp.where(known, pool_like(target, logits), 0)


@dataclasses.dataclass(frozen=True)
class Objective:
    entries: Mapping[str, Entry]

    def __call__(self, outputs: Maps, targets: Maps) -> dict[str, Array]:
        """Each entry's weighted mean over the batch, in float32. Their sum is the loss."""
        outputs = jax.tree.map(lambda x: x.astype(jnp.float32), outputs)
        return {name: entry(outputs, targets) for name, entry in self.entries.items()}


def build(
    loss: str, changes: Maps, outputs: Maps, of_task: Maps | None = None, targets: Collection[str] = ()
) -> Objective:
    """The objective, or the term, that `loss` names, with `changes` laid over it, for a network with these outputs.

    A task adds the entries `of_task`, and its `targets`.
    """
    if loss not in named.OBJECTIVES:
        plugins.resolve("loss", loss, TERMS | named.OBJECTIVES)
    base = {**(named.OBJECTIVES.get(loss) or named.around(loss)), **(of_task or {})}
    present = [name for name, maps in outputs.items() if jax.tree.leaves(maps)]
    entries = {}
    for name in {**base, **changes}:
        change = changes.get(name, {})
        if not isinstance(change, Mapping):
            raise UserError(f"objective.{name} is {change!r}. Set one of its keys, such as objective.{name}.weight.")
        if name not in base and "term" not in change:
            raise UserError(f"{unknown('objective entry', name, base)} A new entry needs a 'term'.")
        entry = _entry(f"objective.{name}", {**base.get(name, {}), **change}, present, {*TARGETS, *targets} - {"known"})
        if entry.weight and entry.outputs:
            entries[name] = entry
    if not entries:
        raise UserError("The objective has no term left for this model. Give an entry a weight above 0.")
    return Objective(entries)


def _entry(key: str, settings: dict[str, Any], present: Collection[str], targets: Collection[str]) -> Entry:
    plugins.check_options(key, settings, Entry)
    entry = Entry(**settings | {"term": plugins.resolve("loss term", settings["term"], TERMS)})
    plugins.check_options(f"{key}.options", entry.options, entry.term)
    if not isinstance(entry.weight, int | float):
        raise UserError(f"{key}.weight is {entry.weight!r}, but must be a number.")
    if entry.target not in targets:
        raise unknown(f"{key}.target", entry.target, targets)
    outputs = [entry.outputs] if isinstance(entry.outputs, str) else entry.outputs
    for output in outputs:
        if output not in (*present, *named.AUXILIARY_OUTPUTS):
            raise unknown(f"output in {key}.outputs:", output, present)
    return dataclasses.replace(entry, outputs=[output for output in outputs if output in present])
