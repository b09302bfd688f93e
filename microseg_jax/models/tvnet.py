"""TVNet (Li, Liu, Wang, Wang and Xiang, 2022): fuse fine detail into deep features, then refine a coarse map."""

from collections.abc import Callable, Sequence

import flax.linen as nn
import jax.numpy as jnp
from jax import Array

from microseg_jax.models.encoders.base import Encoder
from microseg_jax.models.heads import Heads, HeadSizes
from microseg_jax.models.kernels.resampling import double, resize_like
from microseg_jax.models.layers import Conv, ConvNorm, Outputs, join
from microseg_jax.support.pooling import pool_like


def three_regions(probability: Array) -> Sequence[Array]:
    """Strong foreground, weak foreground and background: each in [0, 1], and their sum is 1."""
    margin = 2 * probability - 1
    return nn.relu(margin), 1 - jnp.abs(margin), nn.relu(-margin)


class HighResolutionFusion(nn.Module):
    """Adds stride-4 detail to a deep feature, then attends over channels and space as CBAM does."""

    @nn.compact
    def __call__(self, x: Array, detail: Array) -> Array:
        features = x.shape[-1]
        detail = ConvNorm(detail.shape[-1], name="detail")(pool_like(detail, x))
        x += ConvNorm(features, name="fuse")(join(x, detail))

        squeeze = Conv(max(features // 16, 1), 1, use_bias=False, name="squeeze")
        excite = Conv(features, 1, use_bias=False, name="excite")
        mean, peak = (excite(nn.relu(squeeze(pool(x, (1, 2), keepdims=True)))) for pool in (jnp.mean, jnp.max))
        x *= nn.sigmoid(mean + peak)

        summary = join(x.mean(-1, keepdims=True), x.max(-1, keepdims=True))
        return x * nn.sigmoid(Conv(1, 7, use_bias=False, name="spatial")(summary))


class NeighbourConnectionDecoder(nn.Module):
    """Features at strides 8, 16 and 32 -> coarse logits at stride 8 (Fan et al., SINet-V2)."""

    @nn.compact
    def __call__(self, f3: Array, f4: Array, f5: Array) -> Array:
        def mix(x: Array, name: str) -> Array:
            return ConvNorm(x.shape[-1], relu=False, name=name)(x)

        g4 = mix(double(f5), "lift_0") * f4
        g3 = mix(double(g4), "lift_1") * mix(double(f4), "lift_2") * f3
        h4 = mix(join(g4, mix(double(f5), "lift_3")), "merge_0")
        h3 = mix(join(g3, mix(double(h4), "lift_4")), "merge_1")
        return Conv(1, 1, quiet=True, name="out")(mix(h3, "merge_2"))


class ForegroundBackgroundAttention(nn.Module):
    """Gives each region of the previous map a convolution of its own."""

    @nn.compact
    def __call__(self, x: Array, regions: Sequence[Array]) -> Array:
        return x + sum(ConvNorm(x.shape[-1])(x * region) for region in regions)


class TVNet(nn.Module):
    """[B,H,W,3] -> "logits" (P3), "coarse" (P6, P5, P4) and "edge", all [B,H,W,1]."""

    encoder: Encoder
    width: int = 32
    hrf: bool = True
    fba: bool = True
    cascade: int = 2
    regions: Callable[[Array], Sequence[Array]] = three_regions
    pooling: bool = True  # Level 5 reads the mean of P6. False interpolates, which reads a quarter of its pixels.
    heads: HeadSizes = ()

    @nn.compact
    def __call__(self, image: Array) -> Outputs:
        f2, *deep = self.encoder(image)
        fused = {}
        for level, x in enumerate(deep, start=3):
            x = HighResolutionFusion(name=f"hrf_{level}")(x, f2) if self.hrf else x
            fused[level] = ConvNorm(self.width, 1, name=f"project_{level}")(x)

        maps = [NeighbourConnectionDecoder(name="ncd")(*fused.values())]
        for level in (5, 4, 3):
            x, previous = fused[level], nn.sigmoid(maps[-1])
            fit = pool_like if self.pooling and level == 5 else resize_like
            regions = [fit(region, x) for region in self.regions(previous)]
            for step in range(self.cascade if self.fba else 0):
                x = ForegroundBackgroundAttention(name=f"fba_{level}_{step}")(x, regions)
            maps.append(Conv(1, quiet=True, name=f"head_{level}")(x * fit(previous, x) + x))

        *coarse, logits, edge = (resize_like(x, image) for x in (*maps, Conv(1, quiet=True, name="edge")(f2)))
        further = Heads(self.heads, name="task")(image, deep[-1], join(f2, resize_like(x, f2))) if self.heads else {}
        return {"logits": logits, "coarse": coarse, "edge": edge, **further}
