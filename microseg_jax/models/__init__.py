"""The networks, in Flax Linen. Each maps images [B,H,W,3] to "logits" [B,H,W,1] and named auxiliary maps."""

from microseg_jax.models.encoders.base import Encoder
from microseg_jax.models.heads import Heads
from microseg_jax.models.pyramid import Pyramid
from microseg_jax.models.registry import build
from microseg_jax.models.tvnet import TVNet
from microseg_jax.models.unet import UNet
from microseg_jax.models.urnet import URNet

__all__ = ["Encoder", "Heads", "Pyramid", "TVNet", "UNet", "URNet", "build"]
