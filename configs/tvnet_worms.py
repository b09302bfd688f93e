"""TVNet at full width on real small objects: --data is the folder `worms` that scripts/arrange_data.py makes."""

from microseg_jax.configs import base
from ml_collections import ConfigDict


def get_config() -> ConfigDict:
    config = base.get_config()
    config.model.update(name="tvnet", encoder="resnet50", pretrained=True)
    config.data.update(tiles=True, image_size=128)
    config.data.scale = 2.0  # The answer has a pixel for every eight, and a worm is twelve wide.
    config.loss = "tvnet"
    config.augment.update(rotate=180.0, colour=0.2, shift=0.0, margin=0.25)
    config.train.update(epochs=1, steps_per_epoch=600, batch_size=8, learning_rate=1.5e-3, encoder_rate=0.2, clip=0.5)
    config.train.update(schedule="cosine", warmup_epochs=0.1, weight_decay=0.01)
    config.score.settle = True
    return config
