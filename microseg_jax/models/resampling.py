"""Changes of resolution, for maps [B,H,W,C]."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax import Array


def max_pool(x: Array) -> Array:
    """ResNet's 3x3 pooling at stride 2."""
    return nn.max_pool(x, (3, 3), (2, 2), ((1, 1), (1, 1)))


def resize_like(x: Array, other: Array) -> Array:
    """Bilinear resizing with half-pixel centres and no antialiasing, as in PyTorch."""
    return jax.image.resize(x, (*other.shape[:3], x.shape[-1]), "bilinear", antialias=False)


def double(x: Array) -> Array:
    """Bilinear upsampling by two, as shifts and adds: `jax.image.resize` would be a dense matrix product."""
    for axis in (1, 2):
        size = x.shape[axis]
        padded = jnp.pad(x, [(1, 1) if each == axis else (0, 0) for each in range(4)], mode="edge")
        neighbours = [jax.lax.slice_in_dim(padded, start, start + size, axis=axis) for start in (0, 2)]
        pairs = jnp.stack([0.75 * x + 0.25 * neighbour for neighbour in neighbours], axis + 1)
        x = jax.lax.collapse(pairs, axis, axis + 2)
    return x
