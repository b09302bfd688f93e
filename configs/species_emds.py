"""Outlines the organisms of EMDS-5, and names each one's species among 21."""

from microseg_jax.configs import best_emds
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = best_emds.get_config()
    config.model.pretrained = "bundled"  # It has seen only the training split, and outlines well already.
    config.data.foreground = "classes"
    config.train.update(epochs=12)
    config.score.update(settle=True, size=0, stacked=False, paper="")
    return config
