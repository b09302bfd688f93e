"""Three networks on one species among its look-alikes: sweep it on the `mosaics` that scripts/arrange_data.py makes."""

from microseg_jax.configs import tvnet_worms
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = tvnet_worms.get_config()
    config.data.update(scale=1.0, hard_share=0.25)
    config.loss = "structure_pooled_dice"
    config.train.update(epochs=2, steps_per_epoch=250, warmup_epochs=0.2, encoder_rate=0.1)
    config.sweep.variants = [{"name": name, "model.name": name} for name in ("tvnet", "urnet", "pyramid")]
    config.sweep.seeds = [0]
    return config
