"""Area averaging, which networks and loss targets both need."""

from jax import Array


def pool_like(x: Array, smaller: Array) -> Array:
    """Average-pools `x` [B,H,W,C] to the height and width of `smaller`."""
    (batch, height, _, channels), (_, rows, columns, _) = x.shape, smaller.shape
    return x.reshape(batch, rows, height // rows, columns, -1, channels).mean((2, 4))
