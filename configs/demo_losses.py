"""Three objectives and three seeds on synthetic images, in minutes on two cores."""

from microseg_jax.configs import demo
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = demo.get_config()
    config.train.update(epochs=4)
    config.sweep.variants = [{"name": loss, "loss": loss} for loss in ("urnet", "bce", "structure")]
    return config
