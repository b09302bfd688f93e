"""ResNet (He et al., 2016), with the stride on the 3x3 convolution as in torchvision and timm."""

from collections.abc import Callable
from functools import partial

import flax.linen as nn
from jax import Array

from microseg_jax.models.encoders.base import Encoder
from microseg_jax.models.kernels.resampling import max_pool
from microseg_jax.models.layers import ConvNorm


class Residual(nn.Module):
    """Two 3x3 convolutions or, with an expansion above 1, a bottleneck."""

    features: int
    stride: int
    expansion: int

    @nn.compact
    def __call__(self, x: Array) -> Array:
        if self.expansion == 1:
            y = ConvNorm(self.features, 3, self.stride, name="conv1")(x)
            y = ConvNorm(self.features, 3, relu=False, name="conv2")(y)
        else:
            y = ConvNorm(self.features // self.expansion, 1, name="conv1")(x)
            y = ConvNorm(self.features // self.expansion, 3, self.stride, name="conv2")(y)
            y = ConvNorm(self.features, 1, relu=False, name="conv3")(y)
        if x.shape != y.shape:
            x = ConvNorm(self.features, 1, self.stride, relu=False, name="downsample")(x)
        return nn.relu(x + y)


class ResNet(Encoder):
    depths: tuple[int, ...] = (3, 4, 6, 3)
    expansion: int = 1

    def setup(self) -> None:
        self.conv1 = ConvNorm(self.channels[0] // self.expansion, 7, 2)
        self.units = self.stack(partial(Residual, expansion=self.expansion))

    @nn.nowrap
    def stack(self, unit: Callable[[int, int], nn.Module]) -> list[list[nn.Module]]:
        """Each stage's units, made from their features and stride."""
        return [
            [unit(features, 2 if level and not index else 1) for index in range(depth)]
            for level, (features, depth) in enumerate(zip(self.channels, self.depths, strict=True))
        ]

    def stem(self, image: Array) -> Array:
        return self.conv1(image)

    def stage(self, level: int, x: Array) -> Array:
        x = x if level else max_pool(x)
        for unit in self.units[level]:
            x = unit(x)
        return x
