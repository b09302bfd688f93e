"""3x3 convolution in a quarter of the multiplications: Winograd's F(4x4, 3x3) (Lavin and Gray, 2016).

Each 6x6 patch and each kernel is read as a polynomial and evaluated at 36 points. There, convolving is one matrix
product over the channels, and interpolation gives the patch's 4x4 outputs.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

TILE = 4
_PATCH = TILE + 2
_POINTS = (0, 1, -1, 0.5, -2)  # And infinity. These round less than the customary 2 and -2.


def _evaluation(terms: int) -> np.ndarray:
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_OF_PATCH, _OF_KERNEL, _TO_TILE = (
    np.kron(matrix, matrix).astype(np.float32)
    for matrix in (np.linalg.inv(_evaluation(_PATCH)).T, _evaluation(3), _evaluation(TILE).T)
)


def _transform(matrix: np.ndarray, values: Array, channels: int) -> Array:
    """[N, ...] -> [M, -1, channels], for a matrix [M,N]."""
    return (matrix @ values.reshape(matrix.shape[1], -1)).reshape(len(matrix), -1, channels)


def _patch_spectra(x: Array) -> Array:
    batch, height, width, channels = x.shape
    dy, dx, image, top, left = jnp.ogrid[:_PATCH, :_PATCH, :batch, :height:TILE, :width:TILE]
    places = (image * (height + 2) + top + dy) * (width + 2) + left + dx
    pixels = jnp.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0))).reshape(-1, channels)
    patches = pixels.at[places.ravel()].get(mode="promise_in_bounds", wrap_negative_indices=False)
    return _transform(_OF_PATCH, patches, channels)


@jax.jit
def _convolve(x: Array, kernel: Array) -> Array:
    (batch, height, width, _), features = x.shape, kernel.shape[-1]
    tiles = _transform(_TO_TILE, _patch_spectra(x) @ _transform(_OF_KERNEL, kernel, features), features)
    tiles = tiles.reshape(TILE, TILE, batch, height // TILE, width // TILE, features)
    return tiles.transpose(2, 3, 0, 4, 1, 5).reshape(batch, height, width, features)


@jax.custom_vjp
def convolve(x: Array, kernel: Array) -> Array:
    """[B,H,W,C] and [3,3,C,F] -> [B,H,W,F], with zeros outside. H and W are multiples of TILE."""
    return _convolve(x, kernel)


@jax.jit
def _backward(inputs: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    """Both gradients start from the patches of `gradient`. Differentiating the gather would give a slow scatter."""
    x, kernel = inputs
    batch, height, _, channels = x.shape
    tiles = x.reshape(batch * height // TILE, TILE, -1, TILE, channels).transpose(1, 3, 0, 2, 4)
    products = jnp.einsum("ptc,ptf->pcf", _transform(_TO_TILE.T, tiles, channels), _patch_spectra(gradient))
    of_kernel = _transform(_OF_KERNEL.T[::-1], products, kernel.shape[-1]).reshape(kernel.shape)
    return _convolve(gradient, kernel[::-1, ::-1].swapaxes(2, 3)), of_kernel


convolve.defvjp(lambda x, kernel: (_convolve(x, kernel), (x, kernel)), _backward)
