"""Random changes to one training example, on the device."""

import dataclasses

import jax
import jax.numpy as jnp
from jax import Array


@dataclasses.dataclass(frozen=True)
class Augmentation:
    flip: bool = False  # Each way, half of the time.
    rotate: float = 0.0  # Degrees, either way.
    scale: float = 0.0  # 0.2 is 0.8 to 1.2.
    shift: float = 0.0  # As a share of the side.
    colour: float = 0.0  # Brightness, contrast and saturation, as `scale`; a quarter of it for the colour balance.

    def __call__(self, key: Array, sample: Array, turn: Array | bool = True) -> tuple[Array, Array]:
        """uint8 [S,S,4], RGB and then a 0/1 mask -> a float image [S,S,3] from 0 to 255, and a 0/1 mask [S,S,1].

        Without `turn`, nothing is flipped or rotated.
        """
        geometry, colours = jnp.split(jax.random.uniform(key, (12,), minval=-1), 2)
        warped = self._warp(sample, geometry.at[:3].multiply(turn))
        return self._recolour(warped[..., :3], colours), (warped[..., 3:] > 0.5).astype(jnp.float32)

    def _warp(self, sample: Array, draws: Array) -> Array:
        size = len(sample)
        centre = (size - 1) / 2
        flips = jnp.where(self.flip & (draws[:2] < 0), -1, 1)
        angle, zoom = jnp.deg2rad(self.rotate * draws[2]), 1 + self.scale * draws[3]
        y, x = jnp.mgrid[:size, :size] - centre - self.shift * size * draws[4:, None, None]
        rows = centre + flips[0] * (jnp.cos(angle) * y - jnp.sin(angle) * x) / zoom
        columns = centre + flips[1] * (jnp.sin(angle) * y + jnp.cos(angle) * x) / zoom

        def interpolate(channel: Array) -> Array:
            return jax.scipy.ndimage.map_coordinates(channel, [rows, columns], order=1, mode="reflect")

        return jax.vmap(interpolate, in_axes=2, out_axes=2)(sample.astype(jnp.float32))

    def _recolour(self, image: Array, draws: Array) -> Array:
        if not self.colour:
            return image
        brightness, contrast, saturation = 1 + self.colour * draws[:3]
        grey = image.mean(-1, keepdims=True)
        image = grey + saturation * (image - grey)
        image = grey.mean() + contrast * (image - grey.mean())
        return jnp.clip(image * brightness * (1 + self.colour / 4 * draws[3:]), 0, 255)
