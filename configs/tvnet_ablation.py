"""What HRF, FBA and the depth of its cascade each add to TVNet."""

from microseg_jax.configs import tvnet_tvmi3k
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = tvnet_tvmi3k.get_config()
    config.sweep.variants = [
        {"name": "plain", "model.hrf": False, "model.fba": False},
        {"name": "HRF", "model.fba": False},
        {"name": "FBA", "model.hrf": False},
        *({"name": f"HRF+FBAx{depth}", "model.cascade": depth} for depth in (1, 2, 3)),
    ]
    return config
