"""The bundled model's last run: it learns to ignore lettering and grids. Pass a run of `microbes` as --start-from."""

from microseg_jax.configs import microbes
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = microbes.get_config()
    config.seed = 1  # For other crops than it has seen.
    config.augment.markings = 0.4
    config.train.update(epochs=3, learning_rate=5e-4)
    return config
