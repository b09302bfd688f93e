"""For anybody's folder of images and masks. Each "auto" is settled from the data and the machine."""

from microseg_jax.configs import base
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = base.get_config()
    config.model.update(name="pyramid", encoder="auto", pretrained="auto")
    config.data.update(image_size="auto", tiles="auto", scale="auto", octaves="auto")
    config.data.update(hard_share=0.25, stretch=True)
    config.task = "auto"
    config.loss = "structure_pooled_dice"
    config.augment.update(rotate=180.0, colour=0.2, scale=0.3, shift=0.0, margin=0.3, paste="auto")
    config.train.update(epochs=4, steps_per_epoch="auto", batch_size="auto", learning_rate=2e-3, encoder_rate="auto")
    config.train.update(schedule="cosine", warmup_epochs=0.2, weight_decay=0.05, checkpoint_seconds=240.0)
    config.train.frozen = "auto"
    config.score.settle = True
    return config
