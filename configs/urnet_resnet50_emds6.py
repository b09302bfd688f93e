"""UR-Net with the standard ResNet-50 and its ImageNet weights."""

from microseg_jax.configs import urnet_emds6
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = urnet_emds6.get_config()
    config.model.update(encoder="resnet50", pretrained=True)
    return config
