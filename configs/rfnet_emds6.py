"""RF-Net, the baseline of UR-Net's paper, with the same recipe."""

from microseg_jax.configs import urnet_emds6
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = urnet_emds6.get_config()
    config.model.update(attention=False, mid_pred=False)
    config.loss = "rfnet"
    return config
