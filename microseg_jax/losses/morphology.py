"""Differentiable filters over maps [B,H,W,1]."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array


def box_mean(x: Array, window: int) -> Array:
    """The mean over an odd square window, with zeros outside; two 1-D passes cost far less than one 2-D pass."""
    return nn.avg_pool(nn.avg_pool(x, (window, 1), padding="SAME"), (1, window), padding="SAME")


def dilate(x: Array, window: tuple[int, int] = (3, 3)) -> Array:
    return nn.max_pool(x, window, padding="SAME")


def boundary(mask: Array) -> Array:
    """The 3x3 dilation minus the 3x3 erosion."""
    return dilate(mask) + dilate(-mask)


def skeleton(x: Array, iterations: int) -> Array:
    """The soft skeleton: what an opening removes, gathered over ever deeper erosions."""

    def peel(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        x, found = carry
        eroded = -jnp.maximum(dilate(-x, (3, 1)), dilate(-x, (1, 3)))
        return (eroded, found + (1 - found) * nn.relu(x - dilate(eroded))), None

    (_, found), _ = jax.lax.scan(peel, (x, jnp.zeros_like(x)), length=iterations + 1)
    return found
