"""3x3 convolution in a quarter of the multiplications: Winograd's F(4x4, 3x3) (Lavin and Gray, 2016).

Each 6x6 patch and each kernel is read as a polynomial and evaluated at 36 points. There, convolving is one matrix
product over the channels, and interpolation gives the patch's 4x4 outputs. Each transform runs down the rows and then
across the columns. Barriers keep those passes apart, since XLA would redo the first for every value of the second.
"""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.lax import optimization_barrier
from jax.typing import DTypeLike

from microseg_jax.models.kernels import products

TILE = 4
_PATCH = TILE + 2
_POINTS = (0, 1, -1, 0.5, -2)  # And infinity. These round less than the customary 2 and -2.
_MANY_TILES = 4  # In one image, for each channel.


def _evaluation(terms: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_OF_PATCH, _OF_KERNEL, _OF_TILE = np.linalg.inv(_evaluation(_PATCH)).T, _evaluation(3), _evaluation(TILE)


def _mix(matrix: np.ndarray, terms: Sequence[Array], axis: int) -> Array:
    """For a matrix [M,N] and N arrays: their M weighted sums, along a new `axis`."""
    after = [1] * (terms[0].ndim - axis)
    weights = matrix.T.astype(np.float32).reshape(len(terms), -1, *after)
    return jnp.asarray(sum(weight * jnp.expand_dims(term, axis) for weight, term in zip(weights, terms, strict=True)))


def _groups(x: Array, kernel: Array) -> int:
    """Large maps are taken one by one, so that a pass rereads them from the cache. Each needs a copy of the kernel."""
    batch, height, width, _ = x.shape
    return batch if height * width // TILE**2 >= _MANY_TILES * max(kernel.shape[2:]) else 1


def _spectra(matrix: np.ndarray, x: Array, groups: int, dtype: DTypeLike) -> Array:
    """[B,H,W,C] -> [groups,36,tiles,C], for squares as wide as `matrix` that start at every fourth pixel."""
    side = matrix.shape[1]
    height, width = (length - side + 1 for length in x.shape[1:3])
    rows = optimization_barrier(_mix(matrix, [x[:, at : at + height : TILE] for at in range(side)], 2))
    rows = rows.reshape(groups, -1, *rows.shape[2:]).swapaxes(1, 2)
    both = _mix(matrix, [rows[:, :, :, at : at + width : TILE] for at in range(side)], 2)
    return optimization_barrier(both.astype(dtype)).reshape(groups, _PATCH**2, -1, x.shape[-1])


def _patch_spectra(x: Array, groups: int, dtype: DTypeLike) -> Array:
    return _spectra(_OF_PATCH, optimization_barrier(jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)))), groups, dtype)


def _kernel_spectra(kernel: Array, groups: int, dtype: DTypeLike) -> Array:
    """[3,3,C,F] -> [groups,36,C,F]."""
    rows = optimization_barrier(_mix(_OF_KERNEL, jnp.unstack(kernel), 0))
    both = _mix(_OF_KERNEL, jnp.unstack(rows, axis=1), 1)
    return jnp.tile(optimization_barrier(both.astype(dtype)).reshape(-1, *kernel.shape[2:]), (groups, 1, 1, 1))


def _interpolated(spectra: Array, shape: tuple[int, ...]) -> Array:
    """[groups,36,tiles,F] -> [B,H,W,F]."""
    batch, height, width, _ = shape
    spectra = optimization_barrier(spectra.reshape(len(spectra), _PATCH, _PATCH, -1, width // TILE, spectra.shape[-1]))
    columns = optimization_barrier(_mix(_OF_TILE.T, jnp.unstack(spectra, axis=2), 4))
    return optimization_barrier(_mix(_OF_TILE.T, jnp.unstack(columns, axis=1), 2)).reshape(batch, height, width, -1)


@jax.jit
def _convolve(x: Array, kernel: Array) -> Array:
    groups = _groups(x, kernel)
    # Always in float32: interpolation magnifies rounding about tenfold.
    return _interpolated(_patch_spectra(x, groups, x.dtype) @ _kernel_spectra(kernel, groups, x.dtype), x.shape)


@jax.custom_vjp
def convolve(x: Array, kernel: Array) -> Array:
    """[B,H,W,C] and [3,3,C,F] -> [B,H,W,F], with zeros outside. H and W are multiples of TILE."""
    return _convolve(x, kernel)


@jax.jit
def _backward(inputs: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """Both gradients start from the patches of `gradient`. They may round, since a batch's own noise is far larger."""
    (x, kernel), groups, dtype = inputs, _groups(*inputs), products.factor_type()
    blame = _patch_spectra(gradient, groups, dtype)
    turned = optimization_barrier(products.transposed(kernel[::-1, ::-1]))
    of_x = products.product(blame, _kernel_spectra(turned, groups, dtype))
    spectra = products.product(products.transposed(_spectra(_OF_TILE, x, groups, dtype)), blame).sum(0)
    spectra = optimization_barrier(spectra.reshape(_PATCH, _PATCH, *kernel.shape[2:]))
    rows = optimization_barrier(_mix(_OF_KERNEL.T[::-1], jnp.unstack(spectra), 0))
    return _interpolated(of_x, x.shape), _mix(_OF_KERNEL.T[::-1], jnp.unstack(rows, axis=1), 1)


convolve.defvjp(lambda x, kernel: (_convolve(x, kernel), (x, kernel)), _backward)
