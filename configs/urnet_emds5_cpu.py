"""UR-Net on EMDS-5 in under half an hour on two cores: ImageNet weights, small images, a high rate."""

from microseg_jax.configs import urnet_emds5
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = urnet_emds5.get_config()
    config.model.pretrained = True
    config.data.image_size = 128
    config.loss = "structure"
    config.augment.update(rotate=180.0, colour=0.2)
    config.train.update(epochs=14, batch_size=8, learning_rate=1.5e-3, encoder_rate=0.2, weight_decay=0.01)
    config.train.update(schedule="cosine", warmup_epochs=0.5)
    return config
