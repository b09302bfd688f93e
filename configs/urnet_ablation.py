"""Tables 3 and 4 of UR-Net's paper, on EMDS-5: mid-pred (MP), attention (A) and the multi-loss (ML)."""

from microseg_jax.configs import urnet_emds5
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = urnet_emds5.get_config()
    config.sweep.variants = [
        {"name": "RF-Net", "model.mid_pred": False, "model.attention": False, "loss": "rfnet"},
        {"name": "MP", "model.attention": False, "loss": "rfnet"},
        {"name": "MP+A", "loss": "rfnet"},
        {"name": "MP+A+ML"},
    ]
    return config
