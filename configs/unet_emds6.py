"""A plain U-Net with UR-Net's recipe."""

from microseg_jax.configs import urnet_emds6
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = urnet_emds6.get_config()
    config.model.update(name="unet", encoder="")
    config.loss = "bce"
    return config
