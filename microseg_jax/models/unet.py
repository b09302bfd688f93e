"""A plain U-Net (Ronneberger et al., 2015), with BatchNorm and bilinear upsampling."""

import flax.linen as nn
from jax import Array

from microseg_jax.models.heads import Heads, HeadSizes
from microseg_jax.models.kernels.resampling import double
from microseg_jax.models.layers import Conv, ConvNorm, Outputs, join


class UNet(nn.Module):
    """[B,H,W,3] -> "logits" [B,H,W,1]."""

    width: int = 64
    levels: int = 5
    heads: HeadSizes = ()

    @nn.compact
    def __call__(self, image: Array) -> Outputs:
        def block(x: Array, features: int) -> Array:
            return ConvNorm(features)(ConvNorm(features)(x))

        x, skips = block(image, self.width), []
        for level in range(1, self.levels):
            skips.append(x)
            x = block(nn.max_pool(x, (2, 2), (2, 2)), self.width * 2**level)
        deepest = x
        for skip in reversed(skips):
            x = block(join(skip, double(x)), skip.shape[-1])
        return {"logits": Conv(1, 1)(x), **Heads(self.heads, name="task")(image, deepest, x)}
