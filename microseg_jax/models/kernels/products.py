"""Matrix products as a lone CPU computes them fastest: from bfloat16 factors where it has them, with float32 sums."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.experimental.layout import Layout, with_layout_constraint
from jax.typing import DTypeLike

from microseg_jax.models.kernels.forms import fast_form_of
from microseg_jax.support import runtime

_BLOCK = 1024  # Rows that are transposed within the cache.
_SMALL_KERNEL = 64 * 128  # Each block has a gradient of its own, which must be small beside the block.


def _on_lone_cpu() -> bool:
    return runtime.on_cpu() and jax.device_count() == 1


def factor_type() -> DTypeLike:
    """bfloat16 on a lone CPU under `jax.default_matmul_precision("bfloat16")`, which XLA itself ignores there."""
    asked = jax.config.values["jax_default_matmul_precision"] == "bfloat16"
    return jnp.bfloat16 if asked and _on_lone_cpu() else jnp.float32


@fast_form_of(jnp.matmul)
def matmul(x: Array, kernel: Array) -> Array:
    """[...,C] and [C,F] -> [...,F]."""
    if not _on_lone_cpu() or x.dtype != jnp.float32:
        return x @ kernel
    return _matmul(x.reshape(-1, len(kernel)), kernel).reshape(*x.shape[:-1], -1)


def product(x: Array, y: Array) -> Array:
    # The barrier keeps XLA from folding a later transposition into it, which it has no bfloat16 code for.
    return jax.lax.optimization_barrier(jnp.matmul(x, y, preferred_element_type=jnp.float32))


def transposed(x: Array) -> Array:
    """Really moved in memory. Folded into a product as its left factor, it would send that down a slower path."""
    return with_layout_constraint(x.mT, Layout(tuple(range(x.ndim))))


@jax.custom_vjp
def _matmul(x: Array, kernel: Array) -> Array:
    return _forward(x, kernel)[0]


def _forward(x: Array, kernel: Array) -> tuple[Array, tuple[Array, Array]]:
    factors = x.astype(factor_type()), kernel.astype(factor_type())
    return product(*factors), factors


def _backward(factors: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    x, kernel = factors
    # Without the barrier, XLA would compute both again inside their transpositions.
    x, gradient = jax.lax.optimization_barrier((x, gradient.astype(x.dtype)))
    # A product copies its right factor, so that should be the smaller one.
    of_x = transposed(product(kernel, transposed(gradient))) if len(x) < len(kernel) else product(gradient, kernel.T)
    rows = _BLOCK if len(x) % _BLOCK == 0 and kernel.size <= _SMALL_KERNEL else len(x)
    x, gradient = (each.reshape(-1, rows, each.shape[-1]) for each in (x, gradient))
    return of_x, product(transposed(x), gradient).sum(0)


_matmul.defvjp(_forward, _backward)
