"""For anybody's folder of images and masks: UR-Net from ImageNet weights, for a fixed number of steps."""

from microseg_jax.configs import base
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = base.get_config()
    config.model.update(encoder="resnet18", pretrained=True)
    config.data.update(image_size=160, tiles="auto")
    config.loss = "structure"  # Its pixel term also learns from empty frames.
    config.augment.update(rotate=180.0, colour=0.2)
    config.train.update(epochs=3, steps_per_epoch=120, batch_size=4, learning_rate=1.5e-3, encoder_rate=0.2)
    config.train.update(schedule="cosine", warmup_epochs=0.25, weight_decay=0.01)
    return config
