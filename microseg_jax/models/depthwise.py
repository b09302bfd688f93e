"""Convolves each channel with its own kernel. XLA's CPU form of this is twenty times as slow as shifts and adds."""

import itertools

import jax
import jax.numpy as jnp
from jax import Array


def _padded(x: Array, size: int) -> Array:
    # The barrier keeps XLA from repeating the padding's bounds checks in every shift.
    return jax.lax.optimization_barrier(jnp.pad(x, ((0, 0), (size // 2,) * 2, (size // 2,) * 2, (0, 0))))


@jax.jit
def _convolve(x: Array, kernel: Array) -> Array:
    (_, height, width, _), padded = x.shape, _padded(x, len(kernel))
    shifts = itertools.product(range(len(kernel)), repeat=2)
    return jnp.asarray(sum(padded[:, dy : dy + height, dx : dx + width] * kernel[dy, dx] for dy, dx in shifts))


@jax.custom_vjp
def convolve(x: Array, kernel: Array) -> Array:
    """[B,H,W,C] and [K,K,1,C] -> [B,H,W,C], with zeros outside."""
    return _convolve(x, kernel)


@jax.jit
def _backward(inputs: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    x, kernel = inputs
    (batch, height, width, channels), size = x.shape, len(kernel)
    padded = _padded(x, size)
    rows = 2 if width < 16 and height % 2 == 0 else 1  # XLA makes slow code for sums of fewer than 16 terms.

    def add_band(band: Array, total: Array) -> Array:
        seen = jax.lax.dynamic_slice_in_dim(padded, band * rows, rows + size - 1, 1)
        blamed = jax.lax.dynamic_slice_in_dim(gradient, band * rows, rows, 1)
        seen, blamed = jax.lax.optimization_barrier((seen, blamed))
        pixels = itertools.product(range(rows), range(width))
        return total + sum(seen[:, i : i + size, j : j + size] * blamed[:, i, j, None, None] for i, j in pixels)

    of_kernel = jax.lax.fori_loop(0, height // rows, add_band, jnp.zeros((batch, size, size, channels), x.dtype))
    return _convolve(gradient, kernel[::-1, ::-1]), of_kernel.sum(0)[:, :, None]


convolve.defvjp(lambda x, kernel: (_convolve(x, kernel), (x, kernel)), _backward)
