"""TVNet on TVMI3K, as we read its paper; the loss and the recipe are those of SINet-V2."""

from microseg_jax.configs import base
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = base.get_config()
    config.model.update(name="tvnet", encoder="res2net50d", pretrained=True)
    config.data.update(name="tvmi3k", image_size=352)
    config.loss = "tvnet"
    config.train.update(epochs=100, learning_rate=1e-4, decay=0.1, decay_epochs=50, clip=0.5)
    config.score.update(empty_frames=False, paper="tvnet")
    return config
