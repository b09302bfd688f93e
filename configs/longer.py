"""Trains on from a finished `default` run, as long again and with no weight frozen: pass that run as --start-from."""

from microseg_jax.configs import default
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = default.get_config()
    config.seed = 1  # Or it would see the first run's crops again.
    config.train.update(learning_rate=1.5e-3, encoder_rate=0.2, frozen=[])
    return config
