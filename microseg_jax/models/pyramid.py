"""Our own network: a feature pyramid (Lin et al., 2017) finds the organisms, and a shallow branch draws their edges."""

import flax.linen as nn
from jax import Array

from microseg_jax.models.encoders.base import Encoder
from microseg_jax.models.heads import Heads, HeadSizes
from microseg_jax.models.kernels.resampling import double
from microseg_jax.models.layers import Conv, ConvNorm, Outputs, join


class Pyramid(nn.Module):
    """[B,H,W,3] -> "logits" [B,H,W,1]."""

    encoder: Encoder
    width: int = 96
    detail: int = 24
    heads: HeadSizes = ()

    @nn.compact
    def __call__(self, image: Array) -> Outputs:
        features = self.encoder(image)
        *skips, x = (ConvNorm(self.width, 1, name=f"narrow_{level}")(x) for level, x in enumerate(features))
        for level in (2, 1, 0):
            x = ConvNorm(self.width, name=f"merge_{level}")(double(x) + skips[level])
        further = Heads(self.heads, name="task")(image, features[-1], x)
        x = double(ConvNorm(self.detail, 1, name="reduce")(x))
        edges = ConvNorm(self.detail, stride=2, name="edges")(image)
        x = ConvNorm(self.detail, name="refine")(join(x, edges))
        return {"logits": double(Conv(1, name="out")(x)), **further}
