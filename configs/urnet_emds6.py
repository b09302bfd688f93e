"""UR-Net on EMDS-6, trained and scored as in its paper."""

from microseg_jax.configs import base
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = base.get_config()
    config.data.name = "emds6"
    config.score.update(size=256, stacked=True, paper="urnet")
    return config
