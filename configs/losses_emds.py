"""Every shipped loss for UR-Net on EMDS-5, against the paper's."""

from microseg_jax.configs import urnet_emds5
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = urnet_emds5.get_config()
    losses = ["urnet", "urnet_printed", "rfnet", "bce", "focal", "poly1", "dice", "bce_dice", "iou", "tversky"]
    losses += ["focal_tversky", "lovasz_hinge", "structure", "cldice"]
    config.sweep.variants = [{"name": loss, "loss": loss} for loss in losses]
    return config
