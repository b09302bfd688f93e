"""TVNet on crops of TVMI3K at native resolution, with as many steps as tvnet_tvmi3k and scored as it is."""

from microseg_jax.configs import tvnet_tvmi3k
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = tvnet_tvmi3k.get_config()
    config.data.update(tiles=True, image_size=512)
    return config
