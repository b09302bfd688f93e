"""UR-Net with the paper's recipe on EMDS-5, the half of EMDS-6 that downloads by itself."""

from microseg_jax.configs import urnet_emds6
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = urnet_emds6.get_config()
    config.data.name = "emds5"
    return config
