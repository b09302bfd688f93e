"""A slim UR-Net on synthetic images: the whole path in a few minutes, offline."""

from microseg_jax.configs import base
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = base.get_config()
    config.model.encoder = "resnet_tiny"
    config.data.update(name="synthetic", image_size=64)
    config.loss = "structure"
    config.augment.update(rotate=180.0)
    config.train.update(epochs=12, steps_per_epoch=30, batch_size=8, learning_rate=4e-3)
    config.train.update(schedule="cosine", warmup_epochs=0.5)
    return config
