"""Res2Net-50 (Gao et al., 2021), 26w x 4s with the deep stem: timm's `res2net50d`."""

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from microseg_jax.models.encoders.resnet import ResNet
from microseg_jax.models.layers import ConvNorm, join
from microseg_jax.support.pooling import pool_like


class Res2Unit(nn.Module):
    """A bottleneck whose 3x3 convolution is a ladder over four groups of channels."""

    features: int
    stride: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        opens_stage = x.shape[-1] != self.features
        width = 26 * self.features // 256
        *groups, last = jnp.split(ConvNorm(4 * width, 1, name="conv1")(x), 4, axis=-1)
        rungs: list[Array] = []
        for index, group in enumerate(groups):
            group = group + rungs[-1] if rungs and not opens_stage else group
            rungs.append(ConvNorm(width, 3, self.stride, name=f"convs_{index}")(group))
        if opens_stage:
            last = nn.avg_pool(last, (3, 3), (self.stride,) * 2, ((1, 1), (1, 1)))
            x = ConvNorm(self.features, 1, relu=False, name="pooled_downsample")(pool_like(x, last))
        return nn.relu(x + ConvNorm(self.features, 1, relu=False, name="conv3")(join(*rungs, last)))


class Res2Net(ResNet):
    def setup(self) -> None:
        self.deep_stem = [ConvNorm(32, 3, 2), ConvNorm(32), ConvNorm(64)]
        self.units = self.stack(Res2Unit)

    def stem(self, image: Array) -> Array:
        for layer in self.deep_stem:
            image = layer(image)
        return image
